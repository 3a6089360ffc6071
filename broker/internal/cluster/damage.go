package cluster

// A damaged replica stops at once, but its data is kept until the others have
// committed without it. So a fault that every replica meets erases none of them.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/store"
)

// fewestToMend is the size of a group that has a quorum without one member.
const fewestToMend = 3

// storeFailed rebuilds as little as it can, and else stops the node.
func (c *Cluster) storeFailed(err error) {
	if c.mendable(err) {
		return
	}
	// The node cannot run without the metadata, and all its replicas share one Badger.
	if _, damaged := errors.AsType[store.Damage](err); damaged && !slices.ContainsFunc(c.shards(), func(s *shard) bool { return !c.canSpare(s) }) {
		if failed := c.options.Dir.Condemn(err); failed == nil {
			err = fmt.Errorf("%w; start the node again, and it rebuilds from its peers", err)
		}
	}
	c.options.OnFailure(err)
}

// mendable reports whether err is damage to one replica, and if so has it rebuilt.
func (c *Cluster) mendable(err error) bool {
	damage, ok := errors.AsType[store.Damage](err)
	if !ok || damage.Shard == route.Meta || !c.canSpare(c.shard(damage.Shard)) {
		return false
	}
	c.options.Log.Warn("a replica is damaged, and will be rebuilt from its peers", "shard", damage.Shard, "error", err)
	c.shard(damage.Shard).damaged.Store(true)
	return true
}

// canSpare reports whether a group has a quorum without this node, as far as it knows.
func (c *Cluster) canSpare(s *shard) bool {
	if s.group == nil || len(s.group.Replicas()) == 0 {
		return len(c.roster().Placement(s.id).Nodes) >= fewestToMend
	}
	voters := nodesOf(s.group.Replicas(), true)
	return len(voters) >= fewestToMend || !slices.Contains(voters, c.options.Self.Node)
}

const rebuildCall = "rebuild"

var orderRebuildCall = call[int, struct{}]{"orderRebuild", true, (*Cluster).serveOrderRebuild}

// Rebuild has a node erase its replica of a data shard, and copy it anew.
func (c *Cluster) Rebuild(ctx context.Context, shard, node int) error {
	_, err := orderRebuildCall.onLeader(ctx, c, shard, node)
	c.pollNow(ctx, []int{node})
	return err
}

// serveOrderRebuild takes one order at a time, so that each sees what the last has stopped.
func (c *Cluster) serveOrderRebuild(ctx context.Context, s *shard, node int) (none struct{}, _ error) {
	s.ordering.Lock()
	defer s.ordering.Unlock()
	group, err := c.serveMembers(ctx, s, none)
	if err != nil || s.damaged.Load() {
		return none, cmp.Or(err, raftshard.ErrNotLeader)
	}
	c.pollNow(ctx, c.upNodes())
	if said := c.reportOf(node); !said.runs(s.id) || !hasMember(group.Members, said.Replicas[s.id].Member) {
		return none, api.Errorf(api.ConditionFailed, "node %d runs no replica of %s, whose voters are the nodes %v", node, s, nodesOf(group.Members, true))
	}
	var voters, others int
	for _, m := range group.Members {
		if m.Voter {
			if voters++; m.Node != node && c.runs(m.Member, s.id) {
				others++
			}
		}
	}
	if 2*others <= voters {
		return none, api.Errorf(api.ConditionFailed, "that would cost %s its quorum: %d of its %d voters would be left running", s, others, voters)
	}
	if _, err = callNode(ctx, c, node, rebuildCall, s.id, c.serveRebuild); err != nil {
		return none, api.Errorf(api.Unavailable, "node %d did not answer", node)
	}
	return none, nil
}

func (c *Cluster) serveRebuild(_ context.Context, shard int) (none struct{}, _ error) {
	if shard < 0 || shard >= c.Shards() {
		return none, peer.ErrNotServed
	}
	c.options.Log.Info("rebuilding a replica on request", "shard", shard)
	c.shard(shard).damaged.Store(true)
	return none, nil
}
