package store

import (
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

func (r *replica) countKeys(prefix string) int {
	return testkit.Must(read(r.Shard, func(in reader) (n int, _ error) {
		for range in.view.Scan(kv.Prefix(prefix)) {
			n++
		}
		return n, nil
	}))(r.tb)
}

func TestTimestampsRiseWhateverTheClocksDo(t *testing.T) {
	r := newReplica(t)
	r.now = 0
	r.applySchema(notes)
	var got []seq.Timestamp
	for _, r.now = range []seq.Timestamp{100, 100, 7, 500, -3} {
		touch := unsharded(op(command.Upsert, "notes", "a", "{}"))
		for _, outcome := range r.commit(touch, touch) {
			got = append(got, outcome.Ts)
		}
		r.kill()
		r.replay()
	}
	if want := []seq.Timestamp{100, 101, 102, 103, 104, 105, 500, 501, 502, 503}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefusalLeavesItsNeighboursAlone(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	outcomes := r.commit(
		inserts("a", 2, 20),
		unsharded(op(command.Insert, "notes", "half", "{}"), op(command.Insert, "notes", "a1", "{}")),
		inserts("b", 1, 20),
	)
	if outcomes[0].Seq != 2 || outcomes[1].Err.Code != api.Exists || outcomes[2].Seq != 3 {
		t.Errorf("got %+v", outcomes)
	}
	if _, err := r.Get(GetRequest{Table: r.ref("notes"), ID: "half"}); !api.Is(err, api.NotFound) {
		t.Errorf("the refused mutation's first op gave %v", err)
	}
	changes, _ := r.Partition(command.Log{Topic: catalog.ChangesTopicID})
	if _, end := changes.Bounds(); end != 3 {
		t.Errorf("seqstream.changes ends at %d, want 3", end)
	}
}

func TestOutcomesExpireByLogTime(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	keyed := func(key string, kind command.Kind) *command.Mutation {
		m := unsharded(op(kind, "notes", key, "{}"))
		m.IdempotencyKey = key
		return m
	}
	r.must(keyed("old", command.Upsert))
	r.refuses(api.NotFound, keyed("refused", command.Patch))
	r.must(unsharded(op(command.Insert, "notes", "refused", "{}")))
	r.refuses(api.NotFound, keyed("refused", command.Patch)) // remembered, though it would now succeed
	r.now += 100
	r.must(keyed("new", command.Upsert))

	if !testkit.Must(r.NeedsSweep(r.now))(t) {
		t.Fatal("no sweep is needed")
	}
	r.sweepAll(r.now)
	if testkit.Must(r.NeedsSweep(r.now))(t) {
		t.Error("a sweep is still needed")
	}
	for key, want := range map[string]bool{"old": false, "new": true} {
		if got := r.must(keyed(key, command.Upsert)).Replayed; got != want {
			t.Errorf("%s: replayed is %v", key, got)
		}
	}
	r.must(keyed("refused", command.Patch))
}

func TestSessionKeepsOneOutcome(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	attempt := func(number uint64, generatedID string) *command.Mutation {
		m := unsharded(command.Op{Kind: command.Insert, Target: "notes", ID: generatedID, Generated: true, Doc: "{}"})
		m.Session = api.Session{ID: "s", Seq: number}
		return m
	}
	r.must(attempt(1, "first"))
	r.now += 100
	second := r.must(attempt(2, "second"))
	r.sweepAll(r.now) // the session began before this, but is still in use
	if retry := r.must(attempt(2, "third")); !retry.Replayed || retry.Seq != second.Seq || !slices.Equal(retry.GeneratedIDs, []string{"second"}) {
		t.Errorf("the retry gave %+v", retry)
	}
	r.refuses(api.Invalid, attempt(1, "late"))
	if rows, outcomes := r.countKeys(rowPrefix(r.ref("notes").ID)), r.countKeys("o"); rows != 2 || outcomes != 1 {
		t.Errorf("there are %d rows and %d outcomes", rows, outcomes)
	}
}

func TestSchemaChangeHoldsWritesToBothSchemas(t *testing.T) {
	const strict = `{tables: {notes: {commitOrdered: true, softDelete: true, fields: {p: string}}}}`
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 2500, 20))
	r.must(unsharded(op(command.Insert, "notes", "z", `{"p":1}`)))

	r.prepareSchema(strict, false)
	if !r.advanceSchema() {
		t.Fatal("one step checked every row")
	}
	// The check has passed this row, so it must not be spoilt now.
	r.refuses(api.Invalid, unsharded(op(command.Patch, "notes", "a0", `{"p":1}`)))
	testkit.Check(t, r.Checkpoint())
	r.kill()
	r.open()
	if failure := r.finishSchema(); !strings.Contains(failure, `row "z"`) || r.Status().Catalog.Version != 1 {
		t.Fatalf("the change ended with %q, at version %d", failure, r.Status().Catalog.Version)
	}
	r.must(unsharded(op(command.Patch, "notes", "a0", `{"q":1}`), op(command.Delete, "notes", "a0", ""), op(command.Delete, "notes", "z", "")))
	r.applySchema(strict)
}

func TestDroppedTableIsSweptAndStartsAfresh(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1500, 20))
	old := r.ref("notes")
	r.prepareSchema(`{tables: {}}`, true)
	r.finishSchema()
	r.applySchema(notes)
	r.must(inserts("a", 1, 20))

	r.sweepAll(0)
	if left := r.countKeys(tablePrefix(old.ID)); left != 0 {
		t.Errorf("%d keys of the dropped table are left", left)
	}
	if _, err := r.Get(GetRequest{Table: old, ID: "a0"}); !api.Is(err, api.Unavailable) {
		t.Errorf("a read routed by the old schema gave %v", err)
	}
	topic, _ := r.Partition(command.Log{Topic: r.Status().Catalog.Topics["notes"]})
	if _, end := topic.Bounds(); end != 1 || r.Status().CommitSeq != 1501 {
		t.Errorf("the new topic ends at %d, and the shard at %d", end, r.Status().CommitSeq)
	}
}

func TestBatchKeepsItsOrderThroughAPassingFailure(t *testing.T) {
	r := newReplica(t)
	r.applySchema(`{tables: {notes: {}, doomed: {}}}`)
	r.prepareSchema(`{tables: {notes: {}}}`, false)
	follower, stranger := inserts("a", 1, 20), inserts("b", 1, 20)
	follower.Follows = true
	outcomes := r.commit(unsharded(op(command.Insert, "doomed", "1", "{}")), follower, follower, stranger, follower)
	for i, held := range []bool{true, true, true, false, false} {
		if err := outcomes[i].Err; (err != nil) != held || held && err.Code != api.Unavailable {
			t.Errorf("mutation %d gave %v", i, err)
		}
	}
}
