package kafkaproto

// ListOffsets, versions 1 to 7. Version 4 adds leader epochs, and version 7 the
// search for the latest timestamp.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
)

// The timestamps that are not times.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = -3
)

func (c *conn) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) error {
	// As in Kafka, a partition that is named twice is refused. A search by time is costly.
	type partition struct {
		topic string
		index int32
	}
	named := make(map[partition]int)
	for _, topic := range req.Topics {
		for _, ask := range topic.Partitions {
			named[partition{topic.Topic, ask.Partition}]++
		}
	}
	for _, topic := range req.Topics {
		outs := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			outs[i].Default()
			outs[i].Partition, outs[i].ErrorCode = ask.Partition, kerr.InvalidRequest.Code
			if named[partition{topic.Topic, ask.Partition}] == 1 {
				outs[i].ErrorCode = c.listOffset(ctx, TopicRef{Name: topic.Topic}, ask, &outs[i])
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	return nil
}

func (c *conn) listOffset(ctx context.Context, topic TopicRef, ask kmsg.ListOffsetsRequestTopicPartition, out *kmsg.ListOffsetsResponseTopicPartition) int16 {
	p, code := c.leadConfirmed(ctx, access.See, topic, ask.Partition, ask.CurrentLeaderEpoch)
	if code != 0 {
		return code
	}
	var err error
	switch start, end := p.Bounds(); {
	case ask.Timestamp == latest:
		out.Offset = end
	case ask.Timestamp == earliest:
		out.Offset = start
	case ask.Timestamp == maxTimestamp:
		out.Offset, out.Timestamp, err = p.FindTime(p.MaxTime())
	case ask.Timestamp >= 0:
		out.Offset, out.Timestamp, err = p.FindTime(ask.Timestamp)
	default:
		return kerr.UnsupportedVersion.Code
	}
	if err != nil {
		return c.readFailed(topic, ask.Partition, err)
	}
	if out.Offset >= 0 {
		out.LeaderEpoch = p.epochAt(out.Offset)
	}
	return 0
}

// epochAt returns the epoch in which the record at offset was or will be written.
func (p led) epochAt(offset int64) int32 {
	found := p.epoch
	if _, end := p.Bounds(); offset >= end {
		return found
	}
	for epoch, start := range p.Epochs {
		if start <= offset {
			found = epoch
		}
	}
	return found
}
