package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

const (
	scaleSchema = `{tables: {notes: {shardBy: k, commitOrdered: true, indexes: {by_rank: [k, rank], feed: [k, _commitSeq]}}}}`
	pageRows    = 100
)

func rowID(n int) string { return fmt.Sprintf("%08d", n) }

// inBulk commits an op for each number, a hundred at a time, all under one key.
func inBulk(b *testing.B, c *client.Client, from, to int, op func(n int) client.Op) {
	for ; from < to; from += 100 {
		ops := make([]client.Op, 100)
		for i := range ops {
			ops[i] = op(from + i)
		}
		testkit.Must(c.Write(b.Context(), "a", ops...))(b)
	}
}

func insertRanked(n int) client.Op {
	return notes.Insert(rowID(n), client.Fields{"k": "a", "rank": rand.Float64(), "pad": strings.Repeat(fmt.Sprintf("%016x", rand.Uint64()), 12)})
}

func wantPage(b *testing.B, rows []client.Row[client.Fields]) {
	if len(rows) != pageRows {
		b.Fatalf("the page has %d rows", len(rows))
	}
}

// BenchmarkReads reads from random places in one shard's table, as it grows.
func BenchmarkReads(b *testing.B) {
	cluster, ctx, have := testcluster.Start(b, 1, scaleSchema), b.Context(), 0
	for _, rows := range []int{100_000, 1_000_000} {
		c := cluster.Client
		inBulk(b, c, have, rows, insertRanked)
		have = rows
		cluster.Restart() // so that both sizes are read from Badger's tables
		measure := func(name string, read func()) {
			b.Run(fmt.Sprint(name, "/", rows), func(b *testing.B) {
				for b.Loop() {
					read()
				}
			})
		}
		measure("get", func() { testkit.Must(notes.Get(ctx, c, client.Key{ShardKey: "a", ID: rowID(rand.N(rows))}))(b) })
		measure("indexed page", func() {
			q := client.Query{ShardKey: "a", Where: client.Gte("rank", 0.9*rand.Float64()), OrderBy: []client.Order{client.Asc("rank")}}
			wantPage(b, testkit.Must(notes.Query(ctx, c, q))(b).Rows)
		})
		for name, key := range map[string]string{"changes page": "", "changes page of a key": "a"} {
			measure(name, func() {
				wantPage(b, testkit.Must(notes.Changes(ctx, c, client.Feed{ShardKey: key, After: seq.Seq(rand.N(rows - pageRows))}))(b).Rows)
			})
		}
	}
}

// BenchmarkQueue reads the hundred rows after a cursor, behind which every row has
// been deleted.
func BenchmarkQueue(b *testing.B) {
	c, ctx, deleted := testcluster.Start(b, 1, scaleSchema).Client, b.Context(), 0
	inBulk(b, c, 0, pageRows, insertRanked)
	for _, behind := range []int{0, 300_000} {
		inBulk(b, c, deleted+pageRows, behind+pageRows, insertRanked)
		inBulk(b, c, deleted, behind, func(n int) client.Op { return notes.Delete(rowID(n)) })
		deleted = behind
		for _, order := range []client.Order{client.Asc("_commitSeq"), client.Desc("_commitSeq")} {
			b.Run(fmt.Sprint("descending=", order.Descending, "/", behind), func(b *testing.B) {
				for b.Loop() {
					wantPage(b, testkit.Must(notes.Query(ctx, c, client.Query{ShardKey: "a", Where: client.Gt("_commitSeq", behind), OrderBy: []client.Order{order}}))(b).Rows)
				}
			})
		}
	}
}
