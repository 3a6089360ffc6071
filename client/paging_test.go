package client_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

type noteRow = client.Row[client.Fields]

// A pager returns its next rows, or none once it has caught up.
type pager func(ctx context.Context) ([]noteRow, error)

func commitOf(row noteRow) seq.Seq { return row.CommitSeq }

func byChanges(c *client.Client, table client.Table[client.Fields], feed client.Feed) pager {
	return func(ctx context.Context) ([]noteRow, error) {
		page, err := table.Changes(ctx, c, feed)
		feed.After = page.Cursor
		return page.Rows, err
	}
}

func byWholeCommits(c *client.Client, table client.Table[client.Fields], key string, limit int) pager {
	var after seq.Seq
	return func(ctx context.Context) ([]noteRow, error) {
		page, err := table.Query(ctx, c, client.Query{ShardKey: key, Where: client.Gt("_commitSeq", after), OrderBy: []client.Order{client.Asc("_commitSeq")}, Limit: limit})
		whole, tooSmall := seq.WholeCommits(page.Rows, after, limit, commitOf)
		after = whole.Cursor
		return whole.Rows, errors.Join(err, tooSmall)
	}
}

func byPair(c *client.Client, table client.Table[client.Fields], key string, limit int) pager {
	var last noteRow
	return func(ctx context.Context) ([]noteRow, error) {
		page, err := table.Query(ctx, c, client.Query{
			ShardKey: key, Limit: limit, OrderBy: []client.Order{client.Asc("_commitSeq"), client.Asc("_id")},
			Where: client.Or(client.Gt("_commitSeq", last.CommitSeq), client.And(client.Eq("_commitSeq", last.CommitSeq), client.Gt("_id", last.ID))),
		})
		if len(page.Rows) > 0 {
			last = page.Rows[len(page.Rows)-1]
		}
		return page.Rows, err
	}
}

// replicate pages until the writers are done and nothing is left, and returns the
// _commitSeq that it has of each row.
func replicate(ctx context.Context, next pager, written <-chan struct{}) (map[string]seq.Seq, error) {
	copied := make(map[string]seq.Seq)
	for last, finished := (noteRow{}), false; ; {
		select {
		case <-written:
			finished = true
		default:
		}
		rows, err := next(ctx)
		if err != nil || finished && len(rows) == 0 {
			return copied, err
		}
		for _, row := range rows {
			if row.CommitSeq < last.CommitSeq || row.CommitSeq == last.CommitSeq && row.ID <= last.ID {
				return nil, fmt.Errorf("%+v came after %+v", row, last)
			}
			copied[row.ID], last = row.CommitSeq, row
		}
	}
}

func TestEveryWayOfPagingIsExactUnderWrites(t *testing.T) {
	t.Parallel()
	const plain, indexed = client.Table[client.Fields]("plain"), client.Table[client.Fields]("indexed")
	c := testcluster.Start(t, 1, `
tables:
  plain: {shardBy: k, commitOrdered: true, softDelete: true}
  indexed: {shardBy: k, commitOrdered: true, softDelete: true, indexes: {feed: [k, _commitSeq]}}`).Client
	writers, ctx := errgroup.WithContext(testkit.Context(t))
	for writer := range uint64(4) {
		writers.Go(func() (err error) {
			random := rand.New(rand.NewPCG(writer, 0))
			for i := 0; i < 60 && err == nil; i++ {
				key, ops := []string{"a", "b"}[random.IntN(2)], []client.Op(nil) // both are on shard 0
				for range 1 + random.IntN(4) {
					id := fmt.Sprint(random.IntN(150))
					if ops = append(ops, plain.Upsert(id, client.Fields{"k": key}), indexed.Upsert(id, client.Fields{"k": key})); random.IntN(4) == 0 {
						ops = append(ops, plain.Delete(id), indexed.Delete(id))
					}
				}
				_, err = c.Write(ctx, key, ops...)
			}
			return err
		})
	}
	var readers errgroup.Group
	var pagers []pager
	for _, table := range []client.Table[client.Fields]{plain, indexed} {
		for _, limit := range []int{1, 3} {
			pagers = append(pagers, byChanges(c, table, client.Feed{ShardKey: "a", Limit: limit}), byPair(c, table, "a", limit), byWholeCommits(c, table, "a", 4+limit))
		}
	}
	copies, written := make([]map[string]seq.Seq, len(pagers)), make(chan struct{})
	for i, next := range pagers {
		readers.Go(func() (err error) { copies[i], err = replicate(t.Context(), next, written); return err })
	}
	err := writers.Wait()
	close(written)
	testkit.Check(t, errors.Join(err, readers.Wait()))

	want := make(map[string]seq.Seq)
	for _, row := range testkit.Must(plain.Query(t.Context(), c, client.Query{ShardKey: "a", IncludeDeleted: true, Limit: 1000}))(t).Rows {
		want[row.ID] = row.CommitSeq
	}
	for i, copied := range copies {
		if !maps.Equal(copied, want) || len(want) == 0 {
			t.Errorf("pager %d has %v, want %v", i, copied, want)
		}
	}
}

// A page that is short because its rows are large must not end inside a commit.
func TestPageOfLargeRowsHoldsWholeCommits(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 1, notesSchema).Client, testkit.Context(t)
	large := client.Fields{"p": strings.Repeat("x", 1000<<10)}
	for range 2 {
		testkit.Must(c.Write(ctx, "", notes.Insert("", large), notes.Insert("", large), notes.Insert("", large), notes.Insert("", large), notes.Insert("", large)))(t)
	}
	next := byWholeCommits(c, notes, "", 100)
	for _, want := range []int{5, 5, 0} {
		if got := len(testkit.Must(next(ctx))(t)); got != want {
			t.Fatalf("a page has %d rows, want %d", got, want)
		}
	}
}

func TestScanEndsAtItsLimitAndNamesTheIndex(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, `{tables: {notes: {}}}`)
	c, ctx := cluster.Client, t.Context()
	ops := make([]client.Op, limits.MutationOps)
	for i := range ops {
		ops[i] = notes.Insert("", client.Fields{"state": "done", "n": i})
	}
	for range limits.ScanRows/len(ops) + 1 {
		testkit.Must(c.Write(ctx, "", ops...))(t)
	}
	testkit.Must(c.Write(ctx, "", notes.Insert("z", client.Fields{"state": "open"})))(t)
	q := client.Query{Where: client.Eq("state", "open"), OrderBy: []client.Order{client.Desc("n")}}
	if _, err := notes.Query(ctx, c, q); !errors.Is(err, client.ErrTooLarge) || !strings.Contains(err.Error(), "add an index on [state, n]") {
		t.Fatalf("got %v", err)
	}
	_, err := c.Mutate(ctx, "", func(tx *client.Tx) error {
		for _, err := range notes.All(ctx, tx, client.Query{Limit: limits.PageRows}) {
			if err != nil {
				return err
			}
		}
		return nil
	})
	if !errors.Is(err, client.ErrTooLarge) {
		t.Errorf("a transaction that read every row gave %v", err)
	}
	cluster.Apply(`{tables: {notes: {indexes: {advised: [state, n]}}}}`)
	if plan := testkit.Must(notes.Explain(ctx, c, q))(t)[0]; plan.Index != "advised" || plan.RowsRead != 1 || plan.Sort {
		t.Errorf("with the index, the plan is %+v", plan)
	}
}

// Each of these must read about a page, wherever in the table that page is.
func TestPagesCostNoMoreThanTheyNeed(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 1, `
tables:
  notes:
    softDelete: true
    indexes: {by_ref: {fields: [ref], unique: true}, by_s: [s, t], by_t: [t], live: [_id]}`).Client, testkit.Context(t)
	var ops []client.Op
	for i := range 6000 {
		if ops = append(ops, notes.Insert(fmt.Sprint(1e6+i), client.Fields{"s": i / 200, "t": -i / 3})); i < 2000 {
			ops = append(ops, notes.Delete(fmt.Sprint(1e6+i)))
		}
	}
	testkit.Must(c.Write(ctx, "", ops...))(t)
	for name, q := range map[string]client.Query{
		"behind tombstones":           {},
		"the nulls of a unique index": {Where: client.IsNull("ref")},
		"the same, by order":          {OrderBy: []client.Order{client.Desc("ref")}},
		"in two directions":           {OrderBy: []client.Order{client.Desc("t"), client.Asc("_id")}},
		"ranges that interleave":      {Where: client.In("s", 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29), OrderBy: []client.Order{client.Asc("t")}},
	} {
		rows := 0
		for more := true; more; more = q.Cursor != "" {
			if plan := testkit.Must(notes.Explain(ctx, c, q))(t)[0]; plan.RowsRead > 700 {
				t.Fatalf("%s: after %d rows, the plan is %+v", name, rows, plan)
			}
			page := testkit.Must(notes.Query(ctx, c, q))(t)
			rows, q.Cursor = rows+len(page.Rows), page.Next
		}
		if rows != 4000 {
			t.Errorf("%s: got %d rows", name, rows)
		}
	}
}

func TestUpdatingRowsWhilePagingComesToAnEnd(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 1, `{tables: {notes: {commitOrdered: true, indexes: {queue: [status, _commitSeq]}}}}`).Client, testkit.Context(t)
	for range 5 {
		testkit.Must(c.Write(ctx, "", notes.Insert("", client.Fields{"status": "new"})))(t)
	}
	for row, err := range notes.All(ctx, c, client.Query{Where: client.Eq("status", "new"), Limit: 2}) {
		if testkit.Check(t, err); row.Doc["seen"] != nil {
			t.Fatalf("row %s came again", row.ID)
		}
		testkit.Must(c.Write(ctx, "", notes.Patch(row.ID, client.Fields{"seen": true})))(t)
	}
}
