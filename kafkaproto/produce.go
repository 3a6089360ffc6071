package kafkaproto

// Produce, versions 0 to 11. Version 8 adds the error message. Change topics are
// read-only, but librdkafka reads record batches only from a broker that
// advertises Produce.

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const readOnly = "this topic is a table's commit log and is read-only; write with POST /v1/mutations or the seqstream client"

func (c *conn) produce(_ context.Context, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	if req.Acks == 0 { // no response is read, so hanging up is the only way to refuse
		return fmt.Errorf("%w: Produce with acks=0: %s", errBadRequest, readOnly)
	}
	for _, topic := range req.Topics {
		outs := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			out := &outs[i]
			out.Default()
			out.Partition, out.BaseOffset = ask.Partition, -1
			if _, out.ErrorCode = c.lead(TopicRef{Name: topic.Topic}, ask.Partition, -1); out.ErrorCode == 0 {
				out.ErrorCode, out.ErrorMessage = kerr.InvalidTopicException.Code, new(readOnly)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	return nil
}
