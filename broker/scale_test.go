package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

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

// sized is a node with a table of some size, or a queue with so many rows deleted.
type sized struct {
	*client.Client
	rows int
}

// compare takes turns between the two, so that the machine's noise hits both
// alike, and reports their mean times.
func compare(b *testing.B, name string, pair [2]sized, read func(*testing.B, sized)) {
	b.Run(name, func(b *testing.B) {
		var spent [2]time.Duration
		for b.Loop() {
			for i, one := range pair {
				began := time.Now()
				read(b, one)
				spent[i] += time.Since(began)
			}
		}
		for i, one := range pair {
			b.ReportMetric(spent[i].Seconds()*1000/float64(b.N), fmt.Sprint("ms@", one.rows))
		}
		b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "ratio")
		b.ReportMetric(0, "ns/op")
	})
}

// BenchmarkReads reads from random places in one shard's table.
func BenchmarkReads(b *testing.B) {
	var pair [2]sized
	for i, rows := range []int{100_000, 1_000_000} {
		c := testcluster.Start(b, 1, scaleSchema)
		inBulk(b, c.Client, 0, rows, insertRanked)
		c.Restart() // so that both are read from Badger's tables, and not from memory
		pair[i] = sized{c.Client, rows}
	}
	compare(b, "get", pair, func(b *testing.B, c sized) {
		testkit.Must(notes.Get(b.Context(), c.Client, client.Key{ShardKey: "a", ID: rowID(rand.N(c.rows))}))(b)
	})
	compare(b, "indexed page", pair, func(b *testing.B, c sized) {
		q := client.Query{ShardKey: "a", Where: client.Gte("rank", 0.9*rand.Float64()), OrderBy: []client.Order{client.Asc("rank")}}
		wantPage(b, testkit.Must(notes.Query(b.Context(), c.Client, q))(b).Rows)
	})
	for name, key := range map[string]string{"changes page": "", "changes page of a key": "a"} {
		compare(b, name, pair, func(b *testing.B, c sized) {
			wantPage(b, testkit.Must(notes.Changes(b.Context(), c.Client, client.Feed{ShardKey: key, After: seq.Seq(rand.N(c.rows - pageRows))}))(b).Rows)
		})
	}
}

// BenchmarkQueue reads the hundred rows after a cursor, behind which every row has
// been deleted.
func BenchmarkQueue(b *testing.B) {
	var pair [2]sized
	for i, deleted := range []int{100, 300_000} {
		pair[i] = sized{testcluster.Start(b, 1, scaleSchema).Client, deleted}
		inBulk(b, pair[i].Client, 0, deleted+pageRows, insertRanked)
		inBulk(b, pair[i].Client, 0, deleted, func(n int) client.Op { return notes.Delete(rowID(n)) })
	}
	for name, order := range map[string]client.Order{"ascending": client.Asc("_commitSeq"), "descending": client.Desc("_commitSeq")} {
		compare(b, name, pair, func(b *testing.B, c sized) {
			q := client.Query{ShardKey: "a", Where: client.Gt("_commitSeq", c.rows), OrderBy: []client.Order{order}}
			wantPage(b, testkit.Must(notes.Query(b.Context(), c.Client, q))(b).Rows)
		})
	}
}
