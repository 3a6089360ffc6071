package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
)

// world is a coordinator of the group "g", on one shard in memory and a fake clock.
type world struct {
	*Coordinator
	t *testing.T

	mu    sync.Mutex
	term  uint64
	pairs map[string]string
	// broken makes every read, write and refresh fail.
	broken bool
	// known is what the node has heard of latest, which Refresh fetches.
	known, latest *topic.Directory
	policy        *access.Policy
	fenced        []int
	fenceFailure  error
}

func simulate(t *testing.T, scenario func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, term: 1, policy: new(access.Policy), pairs: map[string]string{}, latest: topic.NewDirectory("c", 1, catalog.Empty(), new(topic.Registry))}
		w.edit(topic.Edit{Action: topic.Create, Name: "t", Partitions: 4})
		w.Coordinator = New(t.Context(), []Shard{w}, w, testkit.Logger(t))
		scenario(w)
		w.change(func() { w.broken = true })
		w.failOver() // which answers whoever still waits
	})
}

func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
}

func (w *world) edit(edit topic.Edit) {
	w.change(func() {
		next, _ := w.latest.Registry.Edit([]topic.Edit{edit}, 1, func(string) bool { return false })
		w.latest = topic.NewDirectory("c", 1, catalog.Empty(), next)
		w.known = w.latest
	})
}

// failOver leaves the coordinator nothing but what it has stored.
func (w *world) failOver() {
	w.change(func() { w.term++ })
	w.Tend(w.t.Context())
	synctest.Wait()
}

func (w *world) failure() error { return map[bool]error{true: errors.New("no quorum")}[w.broken] }

func (w *world) Leading() (term uint64, _ bool) {
	w.change(func() { term = w.term })
	return term, true
}

func (w *world) Read(_ context.Context, prefix string) (pairs []command.Pair, err error) {
	w.change(func() {
		for _, key := range slices.Sorted(maps.Keys(w.pairs)) {
			if strings.HasPrefix(key, prefix) && w.pairs[key] != "" {
				pairs = append(pairs, command.Pair{Key: key, Value: w.pairs[key]})
			}
		}
		err = w.failure()
	})
	return pairs, err
}

func (w *world) Write(_ uint64, pairs []command.Pair) func(context.Context) error {
	var err error
	w.change(func() {
		if err = w.failure(); err == nil {
			for _, pair := range pairs {
				w.pairs[pair.Key] = pair.Value
			}
		}
	})
	return func(context.Context) error { return err }
}

func (w *world) Topics() (known *topic.Directory) {
	w.change(func() { known = w.known })
	return known
}

func (w *world) Access() (policy *access.Policy) {
	w.change(func() { policy = w.policy })
	return policy
}

func (w *world) Refresh(context.Context) (err error) {
	w.change(func() {
		if err = w.failure(); err == nil {
			w.known = w.latest
		}
	})
	return err
}

func (*world) Now() time.Time { return time.Now() }

func (w *world) Fence(_ context.Context, shards []int) (err error) {
	w.change(func() {
		if err = w.fenceFailure; err == nil {
			w.fenced = append(w.fenced, shards...)
		}
	})
	return err
}

// want checks a code. Nil is success.
func (w *world) want(code int16, want *kerr.Error) {
	w.t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) commit(member string, generation int32, offset int64) int16 {
	req := &kmsg.OffsetCommitRequest{Group: "g", MemberID: member, Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3, Metadata: new("note")}}},
	}}
	resp := &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{{Partitions: make([]kmsg.OffsetCommitResponseTopicPartition, 1)}}}
	return cmp.Or(w.Commit(w.t.Context(), req, resp), resp.Topics[0].Partitions[0].ErrorCode)
}

func (w *world) offset() (committed, int16) {
	var out kmsg.OffsetFetchResponseGroup
	req := &kmsg.OffsetFetchRequestGroup{Group: "g", MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0}}}}
	if code := w.Offsets(w.t.Context(), req, &out); code != 0 {
		return committed{}, code
	}
	return out.Topics[0].Partitions[0], 0
}

func (w *world) wantState(state state, members int) {
	w.t.Helper()
	out := kmsg.DescribeGroupsResponseGroup{Group: "g"}
	if w.want(w.Describe(w.t.Context(), &out), nil); out.State != string(state) || len(out.Members) != members {
		w.t.Fatalf("the group is %s with %d members, want %s with %d", out.State, len(out.Members), state, members)
	}
}
