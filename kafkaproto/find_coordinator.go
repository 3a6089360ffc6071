package kafkaproto

// FindCoordinator, versions 0 to 4. Version 1 adds the kind of coordinator, and
// version 4 asks for several keys. A group's is the leader of the shard that its
// id hashes to.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/seq"
)

func (c *conn) findCoordinator(_ context.Context, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) error {
	known := c.cluster.Metadata()
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, c.coordinatorOf(&known, req.CoordinatorType, key))
	}
	if req.Version < 4 {
		one := c.coordinatorOf(&known, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = one.ErrorCode, one.ErrorMessage, one.NodeID, one.Host, one.Port
	}
	return nil
}

func (c *conn) coordinatorOf(known *Metadata, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	const groupKind = 0
	out := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	leader := known.Shards[seq.ShardOf(key, len(known.Shards))].Leader
	switch at := slices.IndexFunc(known.Brokers, func(b Broker) bool { return b.ID == leader }); {
	// Java shows the message of a code that it does not expect, and hides that of
	// the one code at which the other clients give up.
	case kind != groupKind && c.software == "apache-kafka-java":
		out.ErrorCode, out.ErrorMessage = kerr.InvalidRequest.Code, new(noTransactions)
	case kind != groupKind:
		out.ErrorCode, out.ErrorMessage = kerr.TransactionalIDAuthorizationFailed.Code, new(noTransactions)
	case c.onGroup(access.See, key) != 0:
		out.ErrorCode = kerr.GroupAuthorizationFailed.Code
	case at < 0:
		out.ErrorCode = kerr.CoordinatorNotAvailable.Code
	default:
		out.NodeID, out.Host, out.Port = leader, known.Brokers[at].Host, known.Brokers[at].Port
	}
	return out
}
