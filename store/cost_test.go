package store

// A command holds up its shard on every replica, and again at each replay. So a small
// one must not be able to ask for much work. Allocation stands in for time here.

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store/internal/kv"
)

// listOf joins count items, each with its number for %[1]d.
func listOf(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestTransactionPassesDeletedKeysOnce(t *testing.T) {
	r := newReplica(t)
	r.applySchema("tables: {notes: {}}")
	rows := inserts("a", 2000, 10)
	r.must(rows)
	for i := range rows.Ops {
		rows.Ops[i].Kind = command.Delete
	}
	r.must(rows)
	r.must(inserts("b", 3, 10))
	testkit.Check(t, r.Checkpoint())
	prefix, confirm := rowPrefix(r.ref("notes").ID), unsharded()
	view := r.openView(r.active)
	defer view.Close()
	for _, keys := range []kv.Range{kv.Prefix(prefix), {From: prefix + refOf("", "b1")}, {From: prefix + "@", To: prefix + refOf("", "b2")}, {From: "tz", To: prefix}} {
		read := command.Read{From: keys.From, To: keys.To, Digest: (&hasher{view: view, scan: view.Scan}).digest(keys.From, keys.To)}
		confirm.Reads = append(confirm.Reads, slices.Repeat([]command.Read{read}, 1000)...)
	}
	testkit.AllocatesAtMost(t, 16<<20, func() { r.must(confirm) })
	r.must(inserts("c", 1, 10))
	r.refuses(api.Conflict, confirm)
	// Badger stores no key of this length, but it may be asked for one.
	long := prefix + strings.Repeat("\xff", 1<<17)
	r.refuses(api.Conflict, &command.Mutation{Reads: []command.Read{{From: long}, {From: long, To: long + "a"}}})
}

func TestCostlyEntryTurnsItsLastMutationsAway(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1, 1<<20))
	costly := op(command.Delete, "notes", "a0", "")
	costly.If = `{"OR":[` + listOf(100, `{"q":%d}`) + `]}`
	follower := inserts("b", 1, 10)
	follower.Follows = true
	var got []api.Code
	for _, outcome := range append(r.commit(slices.Repeat([]command.Command{unsharded(costly)}, 4)...), r.commit(follower, unsharded(costly))...) {
		got = append(got, outcome.Err.Code)
	}
	if want := []api.Code{api.ConditionFailed, api.ConditionFailed, api.ConditionFailed, api.Overloaded, api.Unavailable, api.ConditionFailed}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestIndexesShareOnePassOverADocument(t *testing.T) {
	r := newReplica(t)
	r.applySchema(`tables: {w: {indexes: {` + listOf(32, `i%[1]d: [`+strings.ReplaceAll(listOf(16, `a.x%[1]d#`), "#", "_%[1]d")+`]`) + `}}}`)
	wide := `{"a":{` + listOf(20_000, `"\n%[1]d":0`) + `}}`
	testkit.AllocatesAtMost(t, 32<<20, func() { r.must(unsharded(op(command.Insert, "w", "1", wide))) })
}

func TestIntricateQueriesGetLooserPlans(t *testing.T) {
	r := newReplica(t)
	r.applySchema(`tables: {w: {indexes: {ab: [a, b]}}}`)
	r.must(unsharded(op(command.Insert, "w", "1", `{"a":1,"b":2}`)))
	long, many := strings.Repeat("x", 64<<10), `{"in":[`+listOf(2000, "%d")+`]}`
	order := []query.Term{{Field: "b"}, {Field: "_id"}, {Field: ".shardKey"}}
	for _, spec := range []query.Spec{
		{Where: `{"OR":[{"a":"` + long + `","b":` + many + `},{"a":1}]}`},
		{Where: `{"AND":[{"a":` + many + `},` + listOf(8, `{"OR":[{"x%[1]d":null},{"y%[1]d":1}]}`) + `,` + listOf(10, `{"a":{"ne":0.%[1]d}}`) + `]}`},
		{Where: `{"a":` + many + `}`, After: query.Position{[]byte("\x11" + long), nil, nil}},
	} {
		spec.Order, spec.Limit = order, 1
		testkit.AllocatesAtMost(t, 64<<20, func() {
			if hits := testkit.Must(r.Query(QueryRequest{Table: r.ref("w"), Spec: spec}))(t).Hits; len(hits) != 1 {
				t.Errorf("got %d rows", len(hits))
			}
		})
	}
}

func TestSegmentsOfEventsCountTowardsTheLayer(t *testing.T) {
	r := newReplica(t)
	r.applySchema("{retention: 1s, events: {e: {}}}")
	testkit.Check(t, r.Checkpoint())
	for range 10 {
		r.wait(time.Second)
		r.must(unsharded(op(command.Publish, "e", "k", "1")))
	}
	counted := r.active.Cost
	pinned, thaw, err := r.Freeze()
	testkit.Check(t, err)
	thaw()
	defer pinned.Close()
	if stored := r.countKeys("l"); stored != 20 || counted.Entries < stored {
		t.Errorf("the layer counted %d entries, and got %d segments", counted.Entries, stored)
	}
}

// The producer's window spans the repeats, and that of the compressor here does not.
func TestCompactionDoesNotUnpackALog(t *testing.T) {
	r := newReplica(t)
	log := r.editTopic(topic.Create, "cleanup.policy=compact", "segment.ms=1")
	noise := make([]byte, 128<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sent := batchtest.Sent(batch.Producer{}, batch.Record{Key: "old"}, batch.Record{Key: "#", Value: strings.Repeat(string(noise), 100)})
	packer := testkit.Must(zstd.NewWriter(nil))(t)
	for i := range 3 {
		sent[bytes.Index(sent, noise)-5] = byte(i) // the second key
		b := packer.EncodeAll(sent[batch.HeaderBytes:], slices.Clone(sent[:batch.HeaderBytes]))
		b[22] = 4 // the codec
		r.db.options.SegmentBytes = 1 << 20
		r.must(&command.Produce{Log: log, Batch: string(batchtest.Mended(b))})
	}
	for range 2 {
		r.must(produce(log, batch.Producer{}, batch.Record{Key: "old"}))
		r.wait(time.Second)
	}
	if err := r.Clean(r.millis(), r.propose); !errors.Is(err, errUnpacks) || len(r.records(log, 0)) != 8 {
		t.Errorf("got %v", err)
	}
}
