package kafkaproto

// DeleteRecords, versions 0 to 2. An offset of -1 is the end of the log.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/api"
)

func (c *conn) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) error {
	for _, topic := range req.Topics {
		outs := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			outs[i].Partition = ask.Partition
			outs[i].LowWatermark, outs[i].ErrorCode = c.trim(ctx, topic.Topic, ask)
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	return nil
}

func (c *conn) trim(ctx context.Context, name string, ask kmsg.DeleteRecordsRequestTopicPartition) (start int64, code int16) {
	topics := c.cluster.Topics()
	if code := c.onTopic(api.Admin, topics, name); code != 0 {
		return -1, code
	}
	if t := topics.Named(name); t != nil && (!t.IsOrdinary() || !t.Expires()) {
		return -1, kerr.PolicyViolation.Code
	}
	p, code := c.leadConfirmed(ctx, api.Admin, TopicRef{Name: name}, ask.Partition, -1)
	if code != 0 {
		return -1, code
	}
	switch _, end := p.Bounds(); {
	case ask.Offset == latest:
		ask.Offset = end
	case ask.Offset < 0 || ask.Offset > end:
		return -1, kerr.OffsetOutOfRange.Code
	}
	start, err := p.Trim(ctx, ask.Offset)
	if err != nil {
		return -1, codeOf(err)
	}
	return start, 0
}
