package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// subscription reads one topic as any Kafka client would.
type subscription struct {
	*kgo.Client
	topic string
	// starts and ends hold each partition's bounds from when it was opened.
	starts, ends map[int32]int64
}

// subscribe finds the topic's bounds, and reads nothing until seek.
func (r remote) subscribe(ctx context.Context, topic string) (*subscription, error) {
	cluster, err := r.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var seeds []string
	for _, node := range cluster.Nodes {
		if node.Up {
			seeds = append(seeds, node.Kafka)
		}
	}
	kafka, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ClientID("seqstream-cli"),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	s := &subscription{Client: kafka, topic: topic}
	if err := s.measure(ctx); err != nil {
		kafka.Close()
		return nil, err
	}
	return s, nil
}

func (s *subscription) measure(ctx context.Context) error {
	admin := kadm.NewClient(s.Client)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("reach the Kafka port: %w", err)
	}
	if !topics.Has(s.topic) {
		return fmt.Errorf("there is no topic %q; a table has one only if it is commitOrdered. The topics are: %s", s.topic, strings.Join(topics.Names(), ", "))
	}
	if s.starts, err = s.offsets(admin.ListStartOffsets(ctx, s.topic)); err == nil {
		s.ends, err = s.offsets(admin.ListEndOffsets(ctx, s.topic))
	}
	return err
}

func (s *subscription) offsets(listed kadm.ListedOffsets, err error) (map[int32]int64, error) {
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", s.topic, err)
	}
	offsets := make(map[int32]int64)
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

func (s *subscription) seek(offsets map[int32]int64) {
	partitions := make(map[int32]kgo.Offset)
	for partition, offset := range offsets {
		partitions[partition] = kgo.NewOffset().At(offset)
	}
	s.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: partitions})
}

// poll returns the next records, or none once ctx has ended.
func (s *subscription) poll(ctx context.Context) ([]*kgo.Record, error) {
	fetches := s.PollFetches(ctx)
	if failures := fetches.Errors(); len(failures) > 0 && ctx.Err() == nil {
		return nil, fmt.Errorf("read shard %d of %s: %w", failures[0].Partition, s.topic, failures[0].Err)
	}
	return fetches.Records(), nil
}

// header returns the value of one of a record's headers.
func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
