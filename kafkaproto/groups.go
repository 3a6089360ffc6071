package kafkaproto

// The group APIs. This file evens out their versions, and a Coordinator does the
// rest. JoinGroup 1 adds the rebalance timeout, and LeaveGroup 3 takes several
// members.

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
)

// Client is who sent a request.
type Client struct{ ID, Host, User string }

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
	resp.ErrorCode = c.ifPermitted(api.Read, req.Group, func() int16 { return c.groups.Join(ctx, c.client, req, resp) })
	return nil
}

func (c *conn) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) error {
	c.group, resp.ErrorCode = req.Group, c.ifPermitted(api.Read, req.Group, func() int16 { return c.groups.Sync(ctx, req, resp) })
	return nil
}

func (c *conn) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) error {
	resp.ErrorCode = c.ifPermitted(api.Read, req.Group, func() int16 { return c.groups.Heartbeat(ctx, req) })
	return nil
}

func (c *conn) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) error {
	if req.Version < 3 {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	resp.ErrorCode = c.ifPermitted(api.Read, req.Group, func() int16 { return c.groups.Leave(ctx, req, resp) })
	if resp.ErrorCode == 0 && req.Version < 3 {
		resp.ErrorCode = resp.Members[0].ErrorCode
	}
	return nil
}

func (c *conn) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) error {
	resp.ErrorCode = c.ifPermitted(api.Read, req.Group, func() int16 {
		if hidden := sift(c, access.See, &req.SubscribedTopicNames, strings.Clone); len(hidden) > 0 {
			return kerr.TopicAuthorizationFailed.Code
		}
		return c.groups.ConsumerHeartbeat(ctx, c.client, req, resp)
	})
	if resp.ErrorCode != 0 {
		resp.MemberID, resp.MemberEpoch, resp.Assignment = nil, 0, nil
	}
	return nil
}

func (c *conn) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) error {
	for _, group := range distinct(req.Groups, strings.Clone) {
		out := kmsg.NewDescribeGroupsResponseGroup()
		out.Group = group
		out.ErrorCode = c.ifPermitted(access.See, group, func() int16 { return c.groups.Describe(ctx, &out) })
		resp.Groups = append(resp.Groups, out)
	}
	return nil
}

func (c *conn) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) error {
	for _, group := range distinct(req.Groups, strings.Clone) {
		out := kmsg.NewConsumerGroupDescribeResponseGroup()
		out.Group = group
		out.ErrorCode = c.ifPermitted(access.See, group, func() int16 { return c.groups.ConsumerDescribe(ctx, &out) })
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
		return lacks(req.StatesFilter, g.GroupState) || lacks(req.TypesFilter, g.GroupType) || c.onGroup(access.See, g.Group) != 0
	})
	return nil
}

func (c *conn) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) error {
	for _, group := range req.Groups {
		code := c.ifPermitted(api.Write, group, func() int16 { return c.groups.Delete(ctx, group) })
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: group, ErrorCode: code})
	}
	return nil
}
