package kafkaproto

// OffsetCommit, OffsetFetch and OffsetDelete. OffsetFetch 2 has an error for the whole
// group, and 8 several groups. Each needs a grant on the group, and one on each topic.

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
)

func (c *conn) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) error {
	answer := func(topics []kmsg.OffsetCommitRequestTopic, code int16) {
		for _, topic := range topics {
			outs := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
			for i, ask := range topic.Partitions {
				outs[i].Partition, outs[i].ErrorCode = ask.Partition, code
			}
			resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, Partitions: outs})
		}
	}
	refused := sift(c, api.Read, &req.Topics, func(t kmsg.OffsetCommitRequestTopic) string { return t.Topic })
	answer(req.Topics, 0)
	if code := c.ifPermitted(api.Read, req.Group, func() int16 { return c.groups.Commit(ctx, req, resp) }); code != 0 {
		resp.Topics = nil
		answer(req.Topics, code)
	}
	answer(refused, cmp.Or(c.onGroup(api.Read, req.Group), kerr.TopicAuthorizationFailed.Code))
	return nil
}

// offsetsOf leaves a hidden topic out of all, and refuses one that was named.
func (c *conn) offsetsOf(ctx context.Context, version int16, ask *kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	out := kmsg.OffsetFetchResponseGroup{Group: ask.Group}
	if out.ErrorCode = c.ifPermitted(access.See, ask.Group, func() int16 { return c.groups.Offsets(ctx, ask, &out) }); out.ErrorCode != 0 {
		return out
	}
	for _, hidden := range sift(c, access.See, &out.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) string { return t.Topic }) {
		for i, p := range hidden.Partitions {
			hidden.Partitions[i] = noOffset(p.Partition, kerr.TopicAuthorizationFailed.Code)
		}
		if ask.Topics != nil {
			out.Topics = append(out.Topics, hidden)
		}
	}
	for _, topic := range out.Topics { // a snapshot's place there is a row's key
		if c.onTopic(api.Read, c.cluster.Topics(), topic.Topic) != 0 {
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = new("")
			}
		}
	}
	c.refuseOverruns(version, ask.Group, out.Topics)
	return out
}

func noOffset(partition int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func (c *conn) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) error {
	for _, ask := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
		resp.Groups = append(resp.Groups, c.offsetsOf(ctx, req.Version, &ask))
	}
	if req.Version >= 8 {
		return nil
	}
	ask := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil { // null asks for all
		ask.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	out := c.offsetsOf(ctx, req.Version, &ask)
	// An old client looks only at each partition, where -1 alone would reset it.
	if resp.ErrorCode = out.ErrorCode; resp.ErrorCode != 0 {
		out.Topics = refuseEach(req.Topics, resp.ErrorCode)
	}
	for _, topic := range out.Topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(p)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return nil
}

// refuseOverruns stops the members that would jump before they fetch: sarama, and
// kafka-go, which has no name and asks in version 1. Tools, which join no group, are
// still told the offset. It can judge only the partitions that this node has.
func (c *conn) refuseOverruns(version int16, group string, topics []kmsg.OffsetFetchResponseGroupTopic) {
	if c.group != group || c.software != "sarama" && version != 1 {
		return
	}
	for _, topic := range topics {
		ref := TopicRef{Name: topic.Topic}
		for i, committed := range topic.Partitions {
			p, err := c.cluster.Partition(ref, committed.Partition)
			if err != nil {
				continue
			}
			start, _ := p.Bounds()
			if lost := p.IsLost(committed.Offset); lost || committed.Offset >= 0 && committed.Offset < start {
				if code := c.outOfRange(ref, lost); code != kerr.OffsetOutOfRange.Code {
					topic.Partitions[i].ErrorCode = code
				}
			}
		}
	}
}

func refuseEach(topics []kmsg.OffsetFetchRequestTopic, code int16) (refused []kmsg.OffsetFetchResponseGroupTopic) {
	for _, topic := range topics {
		out := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			out.Partitions = append(out.Partitions, noOffset(partition, code))
		}
		refused = append(refused, out)
	}
	return refused
}

func (c *conn) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) error {
	refused := sift(c, access.See, &req.Topics, func(t kmsg.OffsetDeleteRequestTopic) string { return t.Topic })
	if resp.ErrorCode = c.ifPermitted(api.Write, req.Group, func() int16 { return c.groups.DeleteOffsets(ctx, req, resp) }); resp.ErrorCode != 0 {
		resp.Topics, refused = nil, nil
	}
	for _, topic := range refused {
		outs := make([]kmsg.OffsetDeleteResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			outs[i].Partition, outs[i].ErrorCode = ask.Partition, kerr.TopicAuthorizationFailed.Code
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	return nil
}
