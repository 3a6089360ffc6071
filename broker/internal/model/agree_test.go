package model

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

var seeds = flag.Int("seeds", 3, "how many seeds to run")

// run is a cluster and its model, in step.
type run struct {
	*testing.T
	dice
	*testcluster.Cluster
	model *model
	// seen counts what has happened, so that the test cannot pass by doing nothing.
	seen map[string]int
}

func TestClusterAgreesWithTheModel(t *testing.T) {
	seen := make(map[string]int)
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &run{t, dice{rand.New(rand.NewPCG(seed, 0))}, testcluster.Start(t, 1, ""), &model{rows: map[rowName]row{}}, seen}
			r.changeSchema()
			for step := range 1500 {
				switch roll := r.IntN(50); {
				case step == 900:
					r.Restart()
				case roll == 0:
					r.changeSchema()
				case roll < 20:
					r.mutate()
				case roll < 23:
					r.transact()
				case roll < 26:
					r.followFeed()
				default:
					r.query(r.Client, r.model, pick(r.dice, "", "", pick(r.dice, keys...)), r.model.table.CommitOrdered)
				}
			}
		})
	}
	for _, event := range []string{"<nil>", "exists", "not_found", "condition_failed", "index refused", "transaction", "feed row", "_id", "_commitSeq", "p", "feed"} {
		if seen[event] == 0 {
			t.Errorf("the runs never came to %q: %v", event, seen)
		}
	}
}

func (r *run) changeSchema() {
	next := r.model.clone()
	next.table = r.table(r.model.table)
	_, err := r.Client.ApplySchema(r.Context(), schema.Schema{Tables: map[string]schema.Table{"t": next.table}}, client.ApplyOptions{})
	switch unique := next.isUnique(); {
	case err == nil && unique:
		r.model = next
	case errors.Is(err, client.ErrInvalid) && !unique:
		r.seen["index refused"]++
	default:
		r.Fatalf("the schema %+v gave %v", next.table, err)
	}
}

func (r *run) mutate() {
	key := pick(r.dice, keys...)
	ops := r.ops(key, r.model.table.CommitOrdered)
	next, want := r.model.apply(key, ops)
	commit, err := r.Client.Write(r.Context(), key, wire(ops)...)
	shard := seq.ShardOf(key, shards)
	if !errors.Is(err, want) || commit.Seq != 0 != (next.seqs != r.model.seqs) || commit.Seq != 0 && commit.Seq != next.seqs[shard] {
		r.Fatalf("%+v gave %+v and %v, want _commitSeq %d and %v", ops, commit, err, next.seqs[shard], want)
	}
	r.model = next
	r.seen[fmt.Sprint(want)]++
}

// transact has nested mutations, of which some fail, and queries between them.
func (r *run) transact() {
	for _, index := range r.model.table.Indexes {
		if index.Unique && slices.Contains(index.Fields, "_commitSeq") {
			return // the model has no draft of a _commitSeq
		}
	}
	key, draft := pick(r.dice, keys...), r.model
	var kept []op
	_, err := r.Client.Mutate(r.Context(), key, func(tx *client.Tx) error {
		for range 4 {
			ops := r.ops(key, false)
			next, want := r.model.apply(key, slices.Concat(kept, ops))
			if err := tx.Mutate(r.Context(), func(tx *client.Tx) error { tx.Write(wire(ops)...); return nil }); !errors.Is(err, want) {
				r.Fatalf("after %+v, the nested %+v gave %v, want %v", kept, ops, err, want)
			} else if err == nil {
				kept, draft = append(kept, ops...), next
			}
			r.query(tx, draft, key, false)
		}
		return nil
	})
	testkit.Check(r, err)
	r.model = draft
	r.seen["transaction"]++
}

// query pages to the end, and compares the rows and their order.
func (r *run) query(from client.Reader, m *model, key string, withSeq bool) {
	q := client.Query{ShardKey: key, Limit: pick(r.dice, 1, 2, 5, 100), IncludeDeleted: r.oneIn(4)}
	if key == "" && r.oneIn(2) {
		q.Shard = new(r.IntN(shards))
	}
	withSeq = withSeq && (key != "" || q.Shard != nil)
	where := r.condition(withSeq, 2)
	fields := r.fields(withSeq, 2)
	if index := m.table.Indexes[pick(r.dice, "p", "q", "r", "s")]; r.oneIn(2) && (withSeq || !slices.Contains(index.Fields, "_commitSeq")) {
		fields = index.Fields[r.IntN(len(index.Fields)+1)/2:] // an order that an index has
	}
	descending := r.oneIn(2)
	for _, field := range fields {
		q.OrderBy = append(q.OrderBy, client.Order{Field: field, Descending: descending != r.oneIn(8)})
	}
	q.Where = where.Where

	want := m.find(q, where)
	var got []row
	for found, err := range table.All(r.Context(), from, q) {
		testkit.Check(r, err)
		got = append(got, r.match(found, want, withSeq))
		delete(want, rowName{got[len(got)-1].key, found.ID})
	}
	if len(want) > 0 || !slices.IsSortedFunc(got, inOrder(q.OrderBy)) {
		r.Fatalf("with %+v, where %s, %+v gave\n%+v\nand lacks %+v", m.table, where.described, q, got, want)
	}
	if from == client.Reader(r.Client) {
		r.seen[testkit.Must(table.Explain(r.Context(), r.Client, q))(r)[0].Index]++
	}
}

// match returns the model's row that is the same as one that was read.
func (r *run) match(found client.Row[client.Fields], among map[rowName]row, withSeq bool) row {
	maps.DeleteFunc(found.Doc, func(name string, _ value) bool { return strings.HasPrefix(name, "_") })
	want, ok := among[rowName{fmt.Sprint(found.Doc["k"]), found.ID}]
	if !ok || !reflect.DeepEqual(found.Doc, want.doc) || found.DeletedAt != 0 != want.deleted || withSeq && found.CommitSeq != want.commit {
		r.Fatalf("read %+v, and the model has %+v", found, want)
	}
	return want
}

func (r *run) followFeed() {
	if !r.model.table.CommitOrdered {
		return
	}
	key := pick(r.dice, keys...)
	feed := client.Feed{Shard: seq.ShardOf(key, shards), ShardKey: pick(r.dice, "", key), Limit: 1 + r.IntN(4)}
	feed.After = seq.Seq(r.Int64N(int64(r.model.seqs[feed.Shard]) + 1))
	after := feed.After
	left := r.model.find(client.Query{Shard: &feed.Shard, ShardKey: feed.ShardKey}, condition{usesSeq: true, holds: func(r row) bool { return r.commit > after }})
	want := slices.SortedFunc(maps.Values(left), func(a, b row) int { return cmp.Or(cmp.Compare(a.commit, b.commit), cmp.Compare(a.id, b.id)) })
	for more := true; more; {
		page := testkit.Must(table.Changes(r.Context(), r.Client, feed))(r)
		for _, found := range page.Rows {
			if got := r.match(found, left, true); len(want) == 0 || got.id != want[0].id || got.commit != want[0].commit || got.commit > page.Cursor {
				r.Fatalf("%+v gave %+v, want %+v", feed, page, want)
			}
			want = want[1:]
			r.seen["feed row"]++
		}
		if feed.After, more = page.Cursor, page.More; len(want) > 0 && (!more || want[0].commit <= page.Cursor) {
			r.Fatalf("the cursor %d skips %+v", page.Cursor, want[0])
		}
	}
}
