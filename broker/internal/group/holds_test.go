package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/schema"
)

// makeChangeTopic has "t" be an event topic of two shards.
func (w *world) makeChangeTopic() {
	next := testkit.Must(catalog.Empty().Next(schema.Schema{Events: map[string]schema.Event{"t": {}}}, 0))(w.t)
	w.change(func() {
		w.latest = topic.NewDirectory("c", 2, next, new(topic.Registry))
		w.known = w.latest
	})
}

func TestNewOrLowerOffsetIsAnsweredOnlyAfterAFence(t *testing.T) {
	simulate(t, func(w *world) {
		commit := func(offset int64, fences int) {
			t.Helper()
			w.fenced = nil
			if w.want(w.commit("", -1, offset), nil); len(w.fenced) != fences {
				t.Errorf("offset %d fenced the shards %v", offset, w.fenced)
			}
		}
		commit(5, 0) // of an ordinary topic
		w.makeChangeTopic()
		commit(5, 1)
		commit(5, 0)
		commit(9, 0)
		commit(8, 1)
		w.fenceFailure = errors.New("no leader")
		w.want(w.commit("", -1, 7), kerr.CoordinatorLoadInProgress)
		w.fenceFailure = nil
		commit(7, 1) // no lower than what is stored, but not yet fenced
		w.failOver()
		commit(20, 1)
	})
}

func TestWhatAGroupHolds(t *testing.T) {
	simulate(t, func(w *world) {
		w.makeChangeTopic()
		want := func(expected ...string) {
			t.Helper()
			holds, _ := w.Holds(t.Context(), 0)
			slices.SortFunc(holds, func(a, b topic.Hold) int { return cmp.Compare(a.Partition, b.Partition) })
			var got []string
			for _, h := range holds {
				idle := time.Since(time.UnixMilli(h.IdleSince)).String()
				got = append(got, fmt.Sprint(h.Offset, " ", map[bool]string{false: idle, true: "live"}[h.IdleSince == catalog.Never]))
			}
			if !slices.Equal(got, expected) {
				t.Errorf("the holds are %q, not %q", got, expected)
			}
		}
		w.want(w.commit("", -1, 5), nil)
		time.Sleep(time.Hour)
		want("5 1h0m0s") // one that assigns itself holds only where it commits
		w.want(w.commit("", -1, 6), nil)
		want("6 0s")

		m := w.subscriber("m")
		w.converge(m)
		want("6 live", "-1 live")
		time.Sleep(10 * time.Second)
		m.full.SubscribedTopicNames, m.inSync = []string{"other"}, false
		w.converge(m)
		want("6 10s")
		w.want(m.leave(leaveEpoch), nil)
		time.Sleep(time.Hour)
		w.failOver()
		want("6 1h0m0s", "-1 1h0m0s")
		w.want(w.Delete(t.Context(), "g"), nil)
		want()
	})
}
