package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/notify"
	"example.com/seqstream/seq"
)

// The two groups.
const (
	readingGroup = "readers"
	offsetGroup  = "offsets"
)

// replica is a copy of the tables that is built from the stream, under run.mu.
type replica map[[2]string]history.Row

func (r *run) startReaders(ctx context.Context, all *sync.WaitGroup) replica {
	copied := make(replica)
	for shard := range shards {
		r.h.Readings = append(r.h.Readings,
			history.Reading{Partition: history.Partition{Topic: catalog.ChangesTopic, Index: shard}, Reader: "a consumer"},
			history.Reading{Partition: history.Partition{Topic: string(ledger), Index: shard}, Reader: "a group", Repeats: true},
			history.Reading{Partition: history.Partition{Topic: feedTopic, Index: shard}, Reader: "a group", Repeats: true})
	}
	for shard := range shards {
		all.Go(func() { r.page(ctx, shard) })
	}
	all.Go(func() { r.poll(ctx, kgo.ConsumeTopics(catalog.ChangesTopic)) })
	for _, life := range []time.Duration{5 * time.Second, 17 * time.Second} { // each end and start is a rebalance
		all.Go(func() {
			for ctx.Err() == nil {
				member, leave := context.WithTimeout(ctx, life)
				r.poll(member, kgo.ConsumerGroup(readingGroup), kgo.ConsumeTopics(string(ledger), feedTopic),
					kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(500*time.Millisecond), kgo.AutoCommitInterval(time.Second))
				leave()
			}
		})
	}
	all.Go(func() { r.consume(ctx, consumer.Config{}, &r.h.Stream, copied) })
	all.Go(func() { r.consume(ctx, consumer.Config{Merge: true}, &r.h.Merged, nil) })
	all.Go(func() { r.probe(ctx) })
	return copied
}

// poll reads with franz-go until ctx ends.
func (r *run) poll(ctx context.Context, options ...kgo.Opt) {
	kafka := r.lossyKafka(append(options, kgo.BlockRebalanceOnPoll(), kgo.FetchMaxWait(500*time.Millisecond))...)
	defer kafka.CloseAllowingRebalance()
	for notify.Sleep(ctx, 20*time.Millisecond) {
		kafka.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			at := history.Partition{Topic: p.Topic, Index: int(p.Partition)}
			if _, rewound := errors.AsType[*kgo.ErrDataLoss](p.Err); rewound || errors.Is(p.Err, kerr.OffsetOutOfRange) || errors.Is(p.Err, kerr.PolicyViolation) {
				r.incident("once", "a reader of %s was told that its place is gone: %v", at, p.Err)
			}
			if len(p.Records) > 0 {
				r.note(func(h *history.History) {
					reading := &h.Readings[slices.IndexFunc(h.Readings, func(r history.Reading) bool { return r.Partition == at })]
					for _, record := range p.Records {
						reading.Seen = append(reading.Seen, sightingOf(record))
					}
					r.cuts[at] = append(r.cuts[at], p.HighWatermark)
				})
			}
		})
		kafka.AllowRebalance()
	}
}

// consume reads whole commits, and keeps the copy unless that is nil.
func (r *run) consume(ctx context.Context, config consumer.Config, into *[]history.Delivery, copied replica) {
	config.Logger = slog.New(slog.DiscardHandler)
	err := consumer.Run(ctx, r.operator, config, func(_ context.Context, commit consumer.Commit) error {
		r.note(func(*history.History) {
			*into = append(*into, history.Delivery{At: r.now(), Shard: commit.Shard, Seq: commit.Seq, Ts: commit.Ts, Changes: len(commit.Changes)})
			for _, change := range commit.Changes {
				if delete(copied, [2]string{change.Table, change.Key}); copied != nil && change.Op != consumer.Publish && change.Op != consumer.Delete {
					write, _ := contentOf(change.Value)
					copied[[2]string{change.Table, change.Key}] = history.Row{Table: change.Table, Key: change.Key, Seq: commit.Seq, Write: write}
				}
			}
		})
		return nil
	})
	if ctx.Err() == nil {
		r.incident("complete", "package consumer stopped: %v", err)
	}
}

// page follows a shard of the ledger by cursor.
func (r *run) page(ctx context.Context, shard int) {
	for after, more := seq.Seq(0), false; more || notify.Sleep(ctx, 100*time.Millisecond); {
		p := history.Page{Span: history.Span{Began: r.now()}, Table: string(ledger), Shard: shard, After: after}
		changes, err := ledger.Changes(ctx, r.client, client.Feed{Shard: shard, After: after, Limit: 40, Wait: time.Second})
		if more = changes.More; err != nil {
			if !isPassing(err) {
				r.incident("complete", "the page after %d on shard %d failed: %v", after, shard, err)
				return
			}
			continue
		}
		for _, row := range changes.Rows {
			p.Rows = append(p.Rows, rowOf(ledger, row))
		}
		p.Ended, p.Cursor, p.More, after = r.now(), changes.Cursor, changes.More, changes.Cursor
		r.note(func(h *history.History) { h.Pages = append(h.Pages, p) })
	}
}

func rowOf(table client.Table[entry], row client.Row[entry]) history.Row {
	return history.Row{Table: string(table), Key: fmt.Sprint(row.Doc.Key, "/", row.ID), Seq: row.CommitSeq, Write: row.Doc.Write}
}

// commitOffsets raises a group's offset, and reads it back.
func (r *run) commitOffsets(ctx context.Context) {
	kafka := r.lossyKafka(kgo.RequestRetries(0)) // or an attempt that was given up might land after the next
	defer kafka.Close()
	admin, p := kadm.NewClient(kafka), history.Position{Acknowledged: -1}
	for notify.Sleep(ctx, 100*time.Millisecond) {
		offsets, err := admin.FetchOffsets(ctx, offsetGroup)
		if err != nil || offsets.Error() != nil {
			continue // the next commit would hide a lost one
		}
		got, found := offsets.Lookup(feedTopic, 0)
		if p.At, p.Got = r.now(), got.At; !found {
			p.Got = -1
		}
		r.note(func(h *history.History) { h.Positions = append(h.Positions, p) })
		p.Sent++
		var next kadm.Offsets
		if next.AddOffset(feedTopic, 0, p.Sent, -1); admin.CommitAllOffsets(ctx, offsetGroup, next) == nil {
			p.Acknowledged = p.Sent
		}
	}
}
