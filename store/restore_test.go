package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
)

// openGap returns the offset at which the logs go on.
func (r *replica) openGap() int64 {
	r.tb.Helper()
	_, to, err := r.OpenGap(r.now.Time())
	testkit.Check(r.tb, err)
	return int64(to)
}

func (r *replica) offsets(log command.Log, from int64) (offsets []int64) {
	r.tb.Helper()
	for _, record := range r.records(log, from) {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func TestRetentionAndHoldsBeginAnewWithARestore(t *testing.T) {
	r, log := aged(t, "retention: 3h, holdFor: 5h", 10)
	hold := topic.Hold{Group: "g", Topic: log.Topic, Offset: 6, IdleSince: r.millis()}
	r.wait(1000 * time.Hour)
	floor := r.openGap()
	for _, want := range []int64{0, 6, 20} {
		r.wait(2 * time.Hour)
		if r.expire(hold); r.start(log) != want {
			t.Errorf("the topic starts at %d, not %d", r.start(log), want)
		}
	}
	r.must(unsharded(op(command.Insert, "t", "new", "{}")))
	if got := r.offsets(log, 20); !slices.Equal(got, []int64{floor}) {
		t.Errorf("a reader at the backup's end gets the offsets %d", got)
	}
	for offset, want := range map[int64]string{20: "clear 1", 21: "overrun 1", floor + 1: "clear 0"} {
		hold.Offset, hold.IdleSince = offset, r.millis()
		if m := r.Margins([]topic.Hold{hold}, r.millis())[0]; fmt.Sprint(m.State, " ", m.Lag) != want {
			t.Errorf("a hold at %d is %s with a lag of %d, want %s", offset, m.State, m.Lag, want)
		}
	}
}

func TestOrdinaryTopicAgesFromARestore(t *testing.T) {
	r := newReplica(t)
	log := r.editTopic(topic.Create, "retention.ms=10800000")
	r.must(produce(log, batch.Producer{ID: -1}, batch.Record{Value: "v"}))
	r.wait(1000 * time.Hour)
	r.openGap()
	for want := range int64(2) {
		r.wait(2 * time.Hour)
		if r.clean(); r.start(log) != want {
			t.Errorf("the topic starts at %d, not %d", r.start(log), want)
		}
	}
}

func TestDeadlineTakesNoNoticeOfARestore(t *testing.T) {
	r, log := aged(t, "maxRetention: 20h", 10)
	r.wait(20 * time.Hour)
	r.openGap()
	if r.expire(); r.start(log) != 20 {
		t.Errorf("the topic starts at %d", r.start(log))
	}
}

func TestGapOutlastsTrimsCompactionAndCrashes(t *testing.T) {
	r := newReplica(t)
	log := r.editTopic(topic.Create, "cleanup.policy=compact,delete", "segment.ms=1000", "min.cleanable.dirty.ratio=0")
	write := func(keys ...string) (last int64) {
		for _, key := range keys {
			last = r.must(produce(log, batch.Producer{ID: -1}, batch.Record{Key: key, Value: "v"})).Offset
			r.wait(time.Minute)
		}
		return last
	}
	write("a", "b")
	floor := r.openGap()
	if first := write("b"); first != floor {
		t.Errorf("the producer is told %d, not %d", first, floor)
	}
	write("c")
	r.clean() // which joins segments from both sides
	r.cutPower()
	r.replay()
	if got := r.offsets(log, 0); !slices.Equal(got, []int64{0, floor, floor + 1}) || len(r.logs[log].Segments()) != 2 {
		t.Errorf("the log has the offsets %d, in %d segments", got, len(r.logs[log].Segments()))
	}
	if trimmed := r.must(&command.Trim{Log: log, Offset: 1000}); trimmed.Offset != 2 || trimmed.More {
		t.Errorf("a trim into the gap: %+v", trimmed)
	}
	if p, _ := r.Partition(log); p.IsLost(2) || !p.IsLost(3) || !p.IsLost(floor-1) || p.IsLost(floor) {
		t.Errorf("the gaps are %v", p.log.Gaps())
	}
	if _, _, err := r.OpenGap(time.UnixMicro(floor)); err == nil {
		t.Error("a clock that is behind the offsets opened a gap")
	}
}

func TestFrozenSnapshotHasWhatNoCheckpointHas(t *testing.T) {
	r, _ := aged(t, "", 3)
	frozen, thaw, err := r.Freeze()
	testkit.Check(t, err)
	defer frozen.Close()
	if r.applying.TryLock() {
		t.Fatal("a frozen shard could apply")
	}
	thaw()
	want := r.digest()
	r.must(unsharded(op(command.Insert, "t", "later", "{}")))
	r.must(&command.Trim{Offset: 8})
	testkit.Check(t, r.Checkpoint())
	var sent bytes.Buffer
	testkit.Check(t, frozen.Send(&sent))
	other := newReplica(t)
	if testkit.Check(t, other.Install(&sent)); other.digest() != want {
		t.Error("the snapshot is not the shard as it was frozen")
	}
}

func TestReconcileBringsSurvivorsToOneSchema(t *testing.T) {
	schemas := []string{
		"{tables: {t: {}}}",
		"{tables: {t: {indexes: {a: [a]}}}}",
		"{tables: {t: {indexes: {a: [a], b: [b]}}}}",
		"{tables: {t: {indexes: {a: [a], b: [b], never: [c]}}}}",
	}
	// Each has stopped half a change later than the one before.
	var survivors []*replica
	var shards []*Shard
	for halves := range 6 {
		r := newReplica(t)
		r.applySchema(schemas[0])
		r.must(unsharded(op(command.Insert, "t", "row", `{"a":1,"b":2}`)))
		for _, text := range schemas[1 : 1+halves/2] {
			r.applySchema(text)
		}
		if halves%2 == 1 {
			r.prepareSchema(schemas[1+halves/2], false)
			r.must(&command.Step{Attempt: r.Status().Change.Attempt})
		}
		survivors, shards = append(survivors, r), append(shards, r.Shard)
	}
	log, want := survivors[2].editTopic(topic.Create), testkit.Must(survivors[4].Status().Catalog.Encode())(t)
	testkit.Check(t, Reconcile(shards))
	for i, r := range survivors {
		r.log = make([]Entry, r.Status().Position.Index)
		r.sweepAll(0)
		status, entries := r.Status(), 0
		pinned := r.pin()
		for key := range pinned.view.Scan(allKeys) {
			if strings.HasPrefix(key, tablePrefix(r.ref("t").ID)+"i") {
				entries++
			}
		}
		testkit.Check(t, pinned.Close())
		_, hasTopic := r.Partition(log)
		if got := testkit.Must(status.Catalog.Encode())(t); got != want || status.Pending != nil || status.Change.Attempt != 4 || entries != 2 || !hasTopic {
			t.Errorf("survivor %d has %s after %+v, with %d index entries; the topic is there: %t", i, got, status.Change, entries, hasTopic)
		}
	}
}
