package kafkaproto

// The group APIs. This file evens out their versions, and a Coordinator does the
// rest. JoinGroup 1 adds the rebalance timeout, LeaveGroup 3 takes several
// members, OffsetFetch 2 has an error for the whole group, and 8 several groups.

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Client is who sent a request.
type Client struct{ ID, Host string }

// Coordinator runs the consumer groups of the shards that the node leads. Each
// method fills in its response, and returns the code for the whole group.
type Coordinator interface {
	Join(context.Context, Client, *kmsg.JoinGroupRequest, *kmsg.JoinGroupResponse) int16
	Sync(context.Context, *kmsg.SyncGroupRequest, *kmsg.SyncGroupResponse) int16
	Heartbeat(context.Context, *kmsg.HeartbeatRequest) int16
	Leave(context.Context, *kmsg.LeaveGroupRequest, *kmsg.LeaveGroupResponse) int16
	Describe(context.Context, *kmsg.DescribeGroupsResponseGroup) int16

	ConsumerHeartbeat(context.Context, Client, *kmsg.ConsumerGroupHeartbeatRequest, *kmsg.ConsumerGroupHeartbeatResponse) int16
	ConsumerDescribe(context.Context, *kmsg.ConsumerGroupDescribeResponseGroup) int16

	// Commit sets the code of each partition that it refuses by itself.
	Commit(context.Context, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse) int16
	Offsets(context.Context, *kmsg.OffsetFetchRequestGroup, *kmsg.OffsetFetchResponseGroup) int16
	DeleteOffsets(context.Context, *kmsg.OffsetDeleteRequest, *kmsg.OffsetDeleteResponse) int16

	List(context.Context) ([]kmsg.ListGroupsResponseGroup, int16)
	Delete(ctx context.Context, group string) int16
}

func (c *conn) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) error {
	if req.Version == 0 {
		req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	}
	resp.MemberID = req.MemberID
	resp.ErrorCode = c.groups.Join(ctx, c.client, req, resp)
	return nil
}

func (c *conn) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) error {
	c.group, resp.ErrorCode = req.Group, c.groups.Sync(ctx, req, resp)
	return nil
}

func (c *conn) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) error {
	resp.ErrorCode = c.groups.Heartbeat(ctx, req)
	return nil
}

func (c *conn) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) error {
	if req.Version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	if resp.ErrorCode = c.groups.Leave(ctx, req, resp); resp.ErrorCode == 0 && req.Version < 3 {
		resp.ErrorCode = resp.Members[0].ErrorCode
	}
	return nil
}

func (c *conn) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) error {
	if resp.ErrorCode = c.groups.ConsumerHeartbeat(ctx, c.client, req, resp); resp.ErrorCode != 0 {
		resp.MemberID, resp.MemberEpoch, resp.Assignment = nil, 0, nil
	}
	return nil
}

func (c *conn) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) error {
	for _, group := range distinct(req.Groups, strings.Clone) {
		out := kmsg.NewDescribeGroupsResponseGroup()
		out.Group = group
		out.ErrorCode = c.groups.Describe(ctx, &out)
		resp.Groups = append(resp.Groups, out)
	}
	return nil
}

func (c *conn) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) error {
	for _, group := range distinct(req.Groups, strings.Clone) {
		out := kmsg.NewConsumerGroupDescribeResponseGroup()
		out.Group = group
		out.ErrorCode = c.groups.ConsumerDescribe(ctx, &out)
		resp.Groups = append(resp.Groups, out)
	}
	return nil
}

func (c *conn) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse) error {
	// No node would list the groups of a shard that has no leader.
	if slices.ContainsFunc(c.cluster.Metadata().Shards, func(p Placement) bool { return p.Leader < 0 }) {
		resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		return nil
	}
	lacks := func(filter []string, value string) bool {
		return len(filter) > 0 && !slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
	}
	resp.Groups, resp.ErrorCode = c.groups.List(ctx)
	resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
		return lacks(req.StatesFilter, g.GroupState) || lacks(req.TypesFilter, g.GroupType)
	})
	return nil
}

func (c *conn) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) error {
	for _, group := range req.Groups {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: group, ErrorCode: c.groups.Delete(ctx, group)})
	}
	return nil
}

func (c *conn) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) error {
	for _, topic := range req.Topics {
		outs := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			outs[i].Partition = ask.Partition
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	if code := c.groups.Commit(ctx, req, resp); code != 0 {
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].ErrorCode = code
			}
		}
	}
	return nil
}

func (c *conn) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) error {
	for _, ask := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
		out := kmsg.OffsetFetchResponseGroup{Group: ask.Group}
		out.ErrorCode = c.groups.Offsets(ctx, &ask, &out)
		c.refuseOverruns(req.Version, ask.Group, out.Topics)
		resp.Groups = append(resp.Groups, out)
	}
	if req.Version >= 8 {
		return nil
	}
	ask, out := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}, kmsg.OffsetFetchResponseGroup{}
	if req.Topics != nil { // null asks for all
		ask.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, topic := range req.Topics {
		ask.Topics = append(ask.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	// An old client looks only at each partition, where -1 alone would reset it.
	if resp.ErrorCode = c.groups.Offsets(ctx, &ask, &out); resp.ErrorCode != 0 {
		out.Topics = refuseEach(req.Topics, resp.ErrorCode)
	}
	c.refuseOverruns(req.Version, ask.Group, out.Topics)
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
			out.Partitions = append(out.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code})
		}
		refused = append(refused, out)
	}
	return refused
}

func (c *conn) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) error {
	if resp.ErrorCode = c.groups.DeleteOffsets(ctx, req, resp); resp.ErrorCode != 0 {
		resp.Topics = nil
	}
	return nil
}
