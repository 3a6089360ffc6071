//go:build linux

package main

// Work on an ordinary topic, through franz-go.

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// partitions is seqstream's default number of shards.
	partitions  = 4
	recordBytes = 1 << 10
	plainTopic  = "records"
)

func (s *system) kafka(options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		panic(err) // the options are fixed
	}
	return c
}

// createTopic bounds it, since a fast producer could fill the disk within a round.
func (s *system) createTopic(ctx context.Context, name string) error {
	admin := kadm.NewClient(s.kafka())
	defer admin.Close()
	_, err := admin.CreateTopic(ctx, partitions, -1, map[string]*string{"retention.bytes": new(fmt.Sprint(2 << 30))}, name)
	if err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		ends, err := admin.ListEndOffsets(ctx, name)
		return cmp.Or(err, ends.Error())
	})
}

// producer is idempotent, waits for all replicas, and does not compress.
type producer struct {
	*kgo.Client
	sent, acknowledged atomic.Int64
	fail               context.CancelCauseFunc
}

func newProducer(ctx context.Context, r *rig, s *system) (*producer, error) {
	p := &producer{fail: r.fail, Client: s.kafka(kgo.DefaultProduceTopic(plainTopic), kgo.ProducerBatchCompression(kgo.NoCompression()))}
	r.closers = append(r.closers, p.Close)
	return p, s.createTopic(ctx, plainTopic)
}

var recordValue = []byte(padding(recordBytes))

// send waits only while the client's buffer is full.
func (p *producer) send(ctx context.Context) error {
	p.sent.Add(1)
	p.Produce(ctx, &kgo.Record{Value: recordValue}, p.done)
	return ctx.Err()
}

func (p *producer) done(_ *kgo.Record, err error) {
	if p.acknowledged.Add(1); err != nil {
		p.fail(err)
	}
}

// settle holds the topic's offsets to what was sent.
func (p *producer) settle(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	var stored int64
	ends, err := kadm.NewClient(p.Client).ListEndOffsets(ctx, plainTopic)
	if ends.Each(func(end kadm.ListedOffset) { stored += end.Offset }); err == nil && stored != p.sent.Load() {
		err = fmt.Errorf("%d records were acknowledged, and the topic has %d", p.sent.Load(), stored)
	}
	return err
}

func produce(ctx context.Context, r *rig, s *system) (figures, error) {
	p, err := newProducer(ctx, r, s)
	if err != nil {
		return nil, err
	}
	// The records in flight outlive the context of measure.
	got, err := r.measure(ctx, 1, &p.acknowledged, func(context.Context) error { return p.send(ctx) })
	return got, cmp.Or(err, p.settle(ctx))
}

// catchUp counts records. Each consumer reads the whole topic, again and again.
func catchUp(consumers int) work {
	return func(ctx context.Context, r *rig, s *system) (figures, error) {
		p, err := newProducer(ctx, r, s)
		for i := 0; i < r.Rows && err == nil; i++ {
			err = p.send(ctx)
		}
		if err := cmp.Or(err, p.settle(ctx)); err != nil {
			return nil, err
		}
		var received atomic.Int64
		return r.measure(ctx, consumers, &received, func(ctx context.Context) error {
			consumer := s.kafka(kgo.ConsumeTopics(plainTopic))
			defer consumer.Close()
			for left := r.Rows; left != 0; {
				fetches := consumer.PollFetches(ctx)
				if left -= fetches.NumRecords(); left < 0 || fetches.Err() != nil {
					return cmp.Or(fetches.Err(), fmt.Errorf("a consumer got %d records too many", -left))
				}
				received.Add(int64(fetches.NumRecords()))
			}
			return nil
		})
	}
}
