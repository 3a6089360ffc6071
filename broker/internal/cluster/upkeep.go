package cluster

import (
	"context"
	"slices"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/seq"
)

// led yields the shards that this node leads.
func (c *Cluster) led(yield func(*shard) bool) {
	for _, s := range c.shards {
		if s.group == nil {
			continue
		}
		if _, leading := s.group.Leading(); leading && !yield(s) {
			return
		}
	}
}

// sweep removes dropped tables and expired outcomes. A failure only puts the
// work off until the next round.
func (c *Cluster) sweep(ctx context.Context) {
	for s := range c.led {
		before := seq.Timestamp(c.Now().Add(-c.options.IdempotencyWindow).UnixNano())
		for more, _ := s.store.NeedsSweep(before); more; {
			outcome, _ := s.proposeHere(ctx, &command.Sweep{Before: before})
			more = outcome.More
		}
	}
}

// replaceLostReplicas brings a node that has lost its disk back into its groups,
// one step a round.
func (c *Cluster) replaceLostReplicas(context.Context) {
	for s := range c.led {
		for _, node := range s.nodes() {
			if r := c.peers[node]; r != nil && r.report().up {
				if err := c.replace(s, r.report()); err != nil {
					c.options.Log.Debug("could not change a group's members", "shard", s.id, "error", err)
				}
			}
		}
	}
}

// caughtUpEntries is how far behind a replica may be and still get its vote.
const caughtUpEntries = 1024

// replace removes the node's dead self before it gives the new one a vote. In
// the other order, the group would for a time need every live member.
func (c *Cluster) replace(s *shard, node *report) error {
	member, members := node.Self.Member, s.group.Replicas()
	at := slices.IndexFunc(members, func(r raftshard.Replica) bool { return r.Member == member })
	dead := slices.IndexFunc(members, func(r raftshard.Replica) bool { return r.Node == member.Node && r.Member != member })
	switch applied := node.Replicas[s.id].Applied; {
	case at < 0:
		c.options.Log.Info("rebuilding a replica", "shard", s.id, "peer", member.Node)
		return s.group.Add(member)
	case applied == 0 || applied+caughtUpEntries < s.store.Status().Position.Index:
		return nil
	case dead >= 0:
		return s.group.Remove(members[dead].Member)
	case !members[at].Voter:
		c.options.Log.Info("rebuilt a replica", "shard", s.id, "peer", member.Node)
		return s.group.Promote(member)
	}
	return nil
}
