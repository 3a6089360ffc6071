package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
)

// benchReplica has a node's segment size, and a table with one index.
func benchReplica(b *testing.B) *replica {
	r := newReplica(b)
	r.db.options.SegmentBytes = 64 << 20
	r.applySchema(`{tables: {docs: {shardBy: key, commitOrdered: true, indexes: {by_owner: [owner]}}}}`)
	return r
}

// insertRows applies one entry of one-row mutations, of 256 bytes each.
func (r *replica) insertRows(rows int) {
	entry := Entry{Index: r.state.Position.Index + 1, Term: 1, Entry: command.Entry{Now: r.now}}
	for row := range rows {
		key := fmt.Sprint("k", 100_000+rand.N(100_000))
		insert := op(command.Insert, "docs", fmt.Sprintf("%016d%04d", entry.Index, row), fmt.Sprintf(`{"key":%q,"owner":"o%d","pad":"%0211d"}`, key, 1_000_000+rand.N(1_000_000), 0))
		insert.Generated = true
		entry.Commands = append(entry.Commands, sharded(key, insert))
	}
	if err := testkit.Must(r.Apply(entry))(r.tb)[0].Err; err != nil {
		r.tb.Fatal(err)
	}
}

// BenchmarkApply includes the checkpoints that fall due.
func BenchmarkApply(b *testing.B) {
	for _, rows := range []int{1, 64} {
		b.Run(fmt.Sprint(rows, " mutations an entry"), func(b *testing.B) {
			r := benchReplica(b)
			for b.Loop() {
				r.insertRows(rows)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func BenchmarkApplyProduce(b *testing.B) {
	r, records := benchReplica(b), make([]batch.Record, 256)
	for i := range records {
		records[i].Value = strings.Repeat("v", 1<<10)
	}
	sent := produce(r.editTopic(topic.Create), batch.Producer{}, records...)
	b.SetBytes(int64(len(sent.Batch)))
	for b.Loop() {
		testkit.Must(r.Apply(Entry{Index: r.state.Position.Index + 1, Term: 1, Entry: command.Entry{Now: r.now, Commands: []command.Command{sent}}}))(b)
	}
}

// BenchmarkFetch reads a megabyte at a time, from the start, as a consumer that is behind does.
func BenchmarkFetch(b *testing.B) {
	r := benchReplica(b)
	for range 1000 {
		r.insertRows(64)
	}
	changes, _ := r.Partition(command.Log{Topic: catalog.ChangesTopicID})
	var offset, bytes int64
	for b.Loop() {
		batches, _, end, err := changes.Read(offset, 1<<20, true)
		testkit.Check(b, err)
		offset, bytes = batch.End(batches, offset)%end, bytes+int64(len(batches))
	}
	b.SetBytes(bytes / int64(b.N))
}
