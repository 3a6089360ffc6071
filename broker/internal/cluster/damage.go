package cluster

// A damaged replica stops at once, but its data is kept until the others have
// committed without it. So a fault that every replica meets erases none of them.

import (
	"context"
	"errors"
	"fmt"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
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
	if _, damaged := errors.AsType[store.Damage](err); damaged && len(c.metaVoters()) >= fewestToMend {
		if failed := c.options.Dir.Condemn(err); failed == nil {
			err = fmt.Errorf("%w; start the node again, and it rebuilds from its peers", err)
		}
	}
	c.options.OnFailure(err)
}

// mendable reports whether err is damage to one replica, and if so has it rebuilt.
func (c *Cluster) mendable(err error) bool {
	damage, ok := errors.AsType[store.Damage](err)
	if !ok || damage.Shard == route.Meta || len(c.roster().Placement(damage.Shard).Nodes) < fewestToMend {
		return false
	}
	c.options.Log.Warn("a replica is damaged, and will be rebuilt from its peers", "shard", damage.Shard, "error", err)
	c.shard(damage.Shard).damage.Store(&err)
	return true
}

// goesOnWithout reports whether a shard commits while this node runs no replica of it.
func (c *Cluster) goesOnWithout(ctx context.Context, s *shard) bool {
	_, err := membersCall.onLeader(ctx, c, s.id, struct{}{})
	return err == nil
}

const rebuildCall = "rebuild"

// Rebuild has a node erase its replica of a data shard, and copy it anew.
func (c *Cluster) Rebuild(ctx context.Context, shard, node int) error {
	group, err := membersCall.onLeader(ctx, c, shard, struct{}{})
	if err != nil {
		return err
	}
	if !hasMember(group.Members, c.reportOf(node).Replicas[shard].Member) || !c.isUp(node) {
		return api.Errorf(api.ConditionFailed, "node %d runs no replica of shard %d; the nodes %v should", node, shard, nodesOf(group.Members, true))
	}
	c.pollNow(ctx, nodesOf(group.Members, true))
	var voters, others int
	for _, m := range group.Members {
		if m.Voter {
			if voters++; m.Node != node && c.runs(m.Member, shard) {
				others++
			}
		}
	}
	if 2*others <= voters {
		return api.Errorf(api.ConditionFailed, "that would cost shard %d its quorum: %d of its %d voters would be left running", shard, others, voters)
	}
	if _, err = callNode(ctx, c, node, rebuildCall, shard, c.serveRebuild); errors.Is(err, peer.ErrNotServed) {
		return api.Errorf(api.Unavailable, "node %d did not answer", node)
	}
	c.pollNow(ctx, []int{node})
	return err
}

func (c *Cluster) serveRebuild(_ context.Context, shard int) (none struct{}, _ error) {
	if shard < 0 || shard >= c.Shards() {
		return none, peer.ErrNotServed
	}
	c.options.Log.Info("rebuilding a replica on request", "shard", shard)
	c.shard(shard).damage.Store(new(errors.New("an operator asked for it to be rebuilt")))
	return none, nil
}
