package verify

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/internal/notify"
	"example.com/seqstream/seq"
)

// The topic of latest is compacted, and that of brief is trimmed.
const schemaText = `
retention: forever
tables:
  ledger: {shardBy: key, commitOrdered: true, softDelete: true, indexes: {by_write: [write]}}
  latest: {shardBy: key, commitOrdered: true, softDelete: true, indexes: {by_write: [write]}, retention: 8s, compact: true}
  brief: {shardBy: key, commitOrdered: true, softDelete: true, indexes: {by_write: [write]}, retention: 8s}
  cells: {shardBy: key, indexes: {by_value: [key, value]}}
  ballast: {shardBy: key}
events: {notes: {}}
`

const (
	ledger     client.Table[entry] = "ledger"
	latest     client.Table[entry] = "latest"
	brief      client.Table[entry] = "brief"
	notesTopic                     = "notes"
	feedTopic                      = "feed"
	churnTopic                     = "churn"
)

// entry is each document and event of a write.
type entry struct {
	Key   string        `json:"key"`
	Write int           `json:"write"`
	At    seq.Timestamp `json:"at"`
}

// startWriters has them begin no call once writing has ended.
func (r *run) startWriters(ctx, writing context.Context, all *sync.WaitGroup) {
	const writers, transactors = 64, 3
	var writes atomic.Int64
	for range writers {
		all.Go(func() {
			for r.awaitTurn(writing) {
				r.write(ctx, int(writes.Add(1)))
			}
		})
	}
	for range transactors {
		all.Go(func() {
			for notify.Sleep(writing, 20*time.Millisecond) {
				r.transact(ctx, int(r.transactions.Add(1)))
			}
		})
	}
	for _, node := range r.founders {
		all.Go(func() { r.readFrom(writing, node) })
	}
	all.Go(func() { r.produce(ctx, writing) })
	all.Go(func() { r.commitOffsets(writing) })
}

// awaitTurn makes up for a few seconds of outage, so that the rate holds on average.
func (r *run) awaitTurn(ctx context.Context) bool {
	const arrears = 5 * time.Second
	now, pace := r.now(), r.pace.Load()
	if pace == 0 {
		r.due.Store(int64(now))
		return ctx.Err() == nil
	}
	if due := r.due.Load(); due < int64(now-arrears) {
		r.due.CompareAndSwap(due, int64(now-arrears))
	}
	return notify.Sleep(ctx, time.Duration(r.due.Add(pace))-now)
}

// mutation depends only on the seed and the id. Most write one row. The others write
// several and publish, and some of those also delete a row, which may not be there.
func (r *run) mutation(id int) (m client.Mutation, shape uint32) {
	random := r.source(ofWrites, id)
	m.ShardKey = fmt.Sprint("k", random.IntN(64))
	doc, roll, row := entry{m.ShardKey, id, seq.Pending}, random.IntN(100), random.IntN(200)
	add := func(deletes bool) {
		table := [...]client.Table[entry]{ledger, ledger, ledger, ledger, latest, brief}[random.IntN(6)]
		row++
		op := table.Upsert(strconv.Itoa(row), doc)
		if deletes {
			op = table.Delete(strconv.Itoa(row))
		}
		m.Ops, shape = append(m.Ops, op), shape+history.ShapeOf(string(table), fmt.Sprint(m.ShardKey, "/", row), deletes)
	}
	if add(false); roll < 15 {
		for range random.IntN(3) {
			add(false)
		}
		add(roll < 5)
		m.Ops, shape = append(m.Ops, client.Publish(notesTopic, client.Event[entry]{Value: doc})), shape+history.ShapeOf(notesTopic, "", false)
	}
	if random.IntN(20) == 0 {
		m.IdempotencyKey = strconv.Itoa(id)
	}
	return m, shape
}

func (r *run) write(ctx context.Context, id int) {
	m, shape := r.mutation(id)
	w := history.Write{ID: id, Shape: shape, Span: history.Span{Began: r.now()}}
	commit, err := r.client.Commit(ctx, m)
	w.Ended, w.Outcome, w.Shard, w.Seq, w.Ts = r.now(), r.outcomeOf(err, client.ErrNotFound), commit.Shard, commit.Seq, commit.Ts
	r.note(func(h *history.History) { h.Writes = append(h.Writes, w) })
	if m.IdempotencyKey != "" && err == nil {
		again, err := r.client.Commit(ctx, m)
		if answered := !isPassing(err) && !errors.Is(err, client.ErrOutcomeUnknown); answered && (again.Seq != commit.Seq || !again.Replayed) {
			r.incident("once", "write %d gave %+v, and with the same key %+v (%v)", id, commit, again, err)
		}
	}
}

// outcomeOf takes any refusal that the workload has not earned for an incident.
func (r *run) outcomeOf(err error, earned client.Code) history.Outcome {
	switch {
	case err == nil:
		return history.Acknowledged
	case errors.Is(err, client.ErrOutcomeUnknown):
		r.Progress(fmt.Sprint("a call ended with no answer: ", err))
		return history.Unknown
	case !errors.Is(err, earned) && !isPassing(err):
		r.incident(history.Recovers, "a call failed: %v", err)
		return history.Unknown
	}
	return history.Refused
}

func isPassing(err error) bool {
	return errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrOverloaded) || errors.Is(err, client.ErrDiskFull) || errors.Is(err, context.Canceled)
}

// produce is an idempotent producer, which retries for as long as it takes.
func (r *run) produce(ctx, writing context.Context) {
	kafka := r.lossyKafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(20*time.Millisecond))
	defer kafka.Close()
	for id := 1; notify.Sleep(writing, 10*time.Millisecond); id++ {
		p := history.Produced{Partition: history.Partition{Topic: feedTopic, Index: id % shards}, ID: id, Outcome: history.Acknowledged}
		kafka.Produce(ctx, &kgo.Record{Topic: feedTopic, Partition: int32(p.Index), Value: fmt.Appendf(nil, `{"write":%d}`, id)}, func(sent *kgo.Record, err error) {
			if p.Offset = sent.Offset; err != nil {
				p.Outcome = history.Unknown
			}
			if err != nil && ctx.Err() == nil {
				r.incident(history.Recovers, "the producer gave up on record %d: %v", id, err)
			}
			r.note(func(h *history.History) { h.Produced = append(h.Produced, p) })
		})
	}
	_ = kafka.Flush(ctx) // each record has its own outcome
}

// churn overwrites one key of a compacted topic, until ctx ends.
func (r *run) churn(ctx context.Context) {
	for notify.Sleep(ctx, 50*time.Millisecond) {
		r.kafka.Produce(ctx, &kgo.Record{Topic: churnTopic, Key: []byte("k"), Value: []byte("v")}, nil)
	}
}

// ballast writes until a shard's Raft log has been truncated, or ctx ends. A new replica then
// needs a snapshot, and that has a few megabytes.
func (r *run) ballast(ctx context.Context, shard int) error {
	key := "b"
	for seq.ShardOf(key, shards) != shard {
		key += "b"
	}
	doc := client.Fields{"key": key, "pad": strings.Repeat("x", 900<<10)}
	for i := range 40 {
		if _, err := r.operator.Write(ctx, key, client.Table[client.Fields]("ballast").Upsert(strconv.Itoa(i%4), doc)); err != nil {
			return err
		}
	}
	return nil
}
