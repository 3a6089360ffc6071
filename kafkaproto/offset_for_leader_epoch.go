package kafkaproto

// OffsetForLeaderEpoch, versions 2 to 4. Consumers send it after a leader change
// to see whether the log was cut behind them. It never is, but an answer of -1
// would reset them and a low one would rewind them. So the epoch before a restore ends
// after the gap: a reader inside it is not moved, and its fetch then fails aloud.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
)

func (c *conn) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) error {
	for _, topic := range req.Topics {
		outs := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			out := &outs[i]
			out.Partition, out.LeaderEpoch, out.EndOffset = ask.Partition, -1, -1
			p, code := c.leadConfirmed(ctx, access.See, TopicRef{Name: topic.Topic}, ask.Partition, ask.CurrentLeaderEpoch)
			if out.ErrorCode = code; code == 0 && ask.LeaderEpoch >= 0 && ask.LeaderEpoch <= p.epoch {
				out.LeaderEpoch, out.EndOffset = p.endOf(ask.LeaderEpoch)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	return nil
}

// endOf returns the highest epoch at or below the one asked for, and where the
// next one starts.
func (p led) endOf(asked int32) (found int32, end int64) {
	end = p.Next() // first, so that a later epoch's records are either listed or beyond it
	found = asked
	for epoch, start := range p.Epochs {
		if epoch > asked {
			return found, start
		}
		if asked < p.epoch {
			found = epoch
		}
	}
	return found, end
}
