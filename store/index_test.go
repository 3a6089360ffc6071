package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/store/internal/kv"
)

// checkIndexes requires each index to hold exactly the entries of the rows.
func (r *replica) checkIndexes() {
	r.tb.Helper()
	testkit.Must(read(r.Shard, func(in reader) (struct{}, error) {
		for _, name := range in.state.active.TableNames() {
			table, _ := in.state.active.Table(name)
			for _, x := range append([]*query.Index{table.Feed}, table.Declared...) {
				prefix, want := indexPrefix(table.ID, x), make(map[string]string)
				for key, stored := range in.view.Scan(kv.Prefix(rowPrefix(table.ID))) {
					found := decodeRow(in.view, key, stored)
					if entry := entryOf(x, found.subject()); want[prefix+entry.Key] != "" {
						return struct{}{}, fmt.Errorf("two rows have the entry %q in index %s", entry.Key, x.Name)
					} else if entry.Key != "" {
						want[prefix+entry.Key] = refOf(found.ShardKey, found.ID)
					}
				}
				if got := maps.Collect(in.view.Scan(kv.Prefix(prefix))); !maps.Equal(got, want) {
					return struct{}{}, fmt.Errorf("index %s of %s has %d entries, and not the %d of its rows", x.Name, name, len(got), len(want))
				}
			}
		}
		return struct{}{}, nil
	}))(r.tb)
}

func numbered(count int) *command.Mutation {
	m := unsharded()
	for i := range count {
		m.Ops = append(m.Ops, op(command.Insert, "notes", fmt.Sprint(i), fmt.Sprintf(`{"n":%d}`, i)))
	}
	return m
}

func (r *replica) planFor(where string) string {
	return testkit.Must(r.Query(QueryRequest{Table: r.ref("notes"), Spec: query.Spec{Where: where, Limit: 1, Order: []query.Term{{Field: "_id"}}}}))(r.tb).Plan.Index
}

const uniqueNotes = `{tables: {notes: {commitOrdered: true, softDelete: true, indexes: {by_n: {fields: [n], unique: true}, by_seq: [_commitSeq, n]}}}}`

func TestIndexIsBuiltInStepsAmongWritesAndCrashes(t *testing.T) {
	r, random := newReplica(t), rand.New(rand.NewPCG(1, 1))
	r.applySchema(notes)
	r.must(numbered(5000))
	r.prepareSchema(uniqueNotes, false)
	steps, fresh := 0, 5000
	for ; r.advanceSchema(); steps++ {
		if index := r.planFor(`{"n":7}`); index != "_id" {
			t.Fatalf("after %d rows, a query used index %s", r.Status().Change.Checked, index)
		}
		for range 200 { // on both sides of the build's position
			fresh++
			kind := []command.Kind{command.Upsert, command.Delete, command.Purge, command.Patch}[random.IntN(4)]
			r.commit(unsharded(op(kind, "notes", fmt.Sprint(random.IntN(6000)), []string{"{}", fmt.Sprintf(`{"n":%d}`, fresh)}[random.IntN(2)])))
		}
		if steps%2 == 0 {
			testkit.Check(t, r.Checkpoint())
		} else {
			r.cutPower()
			r.replay()
		}
	}
	if failure := r.Status().Change.Failure; failure != "" || steps < 4 || r.planFor(`{"n":7}`) != "by_n" {
		t.Fatalf("the build ended after %d steps with %q", steps, failure)
	}
	r.checkIndexes()
}

func TestDuplicateThatSlipsInDuringABuildFailsIt(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(numbered(3000))
	r.prepareSchema(uniqueNotes, false)
	r.advanceSchema()
	r.refuses(api.Exists, unsharded(op(command.Insert, "notes", "+", `{"n":0}`))) // row 0 is indexed by now
	r.must(unsharded(op(command.Insert, "notes", "+", `{"n":999}`)))              // and row 999 not yet
	if failure := r.finishSchema(); !strings.Contains(failure, `row "+" and row "999" both have n 999`) {
		t.Fatalf("the build ended with %q", failure)
	}
	r.sweepAll(0)
	if left := r.countKeys(tablePrefix(r.ref("notes").ID) + "i"); left != 0 {
		t.Errorf("%d entries are left", left)
	}
}

func TestMutationOfTheMostEntriesFitsACheckpoint(t *testing.T) {
	r := newReplica(t)
	var indexes strings.Builder
	for i := range limits.Indexes {
		fmt.Fprintf(&indexes, "i%d: [f%d],", i, i)
	}
	r.applySchema(`{tables: {notes: {indexes: {` + indexes.String() + `}}}}`)
	most := limits.MutationEntries / (1 + limits.Indexes)
	r.refuses(api.TooLarge, numbered(most+1))
	// It has the most bytes too, and the state is as many deleted topics leave it.
	r.state.Garbage = slices.Repeat([]keyRange{{[]byte("lgone"), []byte("lgonf")}}, 25_000)
	largest := unsharded()
	for i := range most {
		largest.Ops = append(largest.Ops, op(command.Insert, "notes", fmt.Sprintf("%014d", i), docOf(820)))
	}
	r.must(largest)
	testkit.Check(t, r.Checkpoint())
}

// Badger refuses a key of this size, even to delete it.
func TestRowTooLargeForAnIndexCanBeMendedDuringItsBuild(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("huge", 2, 70<<10))
	r.prepareSchema(`{tables: {notes: {commitOrdered: true, softDelete: true, indexes: {by_p: [p]}}}}`, false)
	r.must(unsharded(op(command.Patch, "notes", "huge0", `{"p":"short"}`), op(command.Purge, "notes", "huge1", "")))
	testkit.Check(t, r.Checkpoint())
	if failure := r.finishSchema(); failure != "" {
		t.Error(failure)
	}
	r.checkIndexes()
}

func TestCostlyConditionsAndSumsAreRefused(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1, 900<<10))
	conditioned, summed := op(command.Delete, "notes", "a0", ""), op(command.Upsert, "notes", "b", "{}")
	conditioned.If = `{"OR":[` + strings.Repeat(`{"q":1},`, 200) + `{}]}`
	for i := range 2000 {
		summed.Inc += fmt.Sprintf(`,"f%d":1e-999`, i)
	}
	summed.Inc = "{" + summed.Inc[1:] + "}"
	r.refuses(api.TooLarge, unsharded(conditioned))
	r.refuses(api.TooLarge, unsharded(summed))
}
