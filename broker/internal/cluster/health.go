package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/raftshard"
)

// Ready says what keeps the node from having joined and caught up, or nil. A
// replica that it gains later does not count: the node serves well without it.
func (c *Cluster) Ready() error {
	if c.stopping.Load() {
		return errors.New("the node is stopping")
	}
	for _, s := range c.shards() {
		_, said := c.leaderReport(s)
		switch {
		case !said.Leading:
			return fmt.Errorf("%s has no leader", s)
		case c.hasBeenReady.Load() || !c.belongsHere(s.id):
		case s.group == nil || !slices.Contains(said.Members, raftshard.Replica{Member: s.self, Voter: true}):
			return fmt.Errorf("the replica of %s is being built", s)
		case !s.hasCaughtUp(said.Applied):
			return fmt.Errorf("the replica of %s is catching up", s)
		}
	}
	if !c.hasRefreshed.Load() {
		return errors.New("the node has yet to read the metadata")
	}
	c.hasBeenReady.Store(true)
	return nil
}

// hasCaughtUp aims at the first position that a leader reported: under load, a
// follower is always a little behind the latest.
func (s *shard) hasCaughtUp(leaderApplied uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readyAt == 0 {
		s.readyAt = leaderApplied
	}
	return s.store.Status().Position.Index >= s.readyAt
}

// Status asks the nodes that are up for their state. The cluster is healthy if they
// all are, and every group has a leader and just the voters that it should.
func (c *Cluster) Status(ctx context.Context) api.Cluster {
	c.pollBriefly(ctx)
	r := c.roster()
	status := api.Cluster{ID: c.ID(), Format: r.Format}
	problem := func(format string, args ...any) {
		status.Problems = append(status.Problems, fmt.Sprintf(format, args...))
	}
	for _, e := range r.Nodes {
		id := e.Member.Node
		said := c.reportOf(id)
		switch {
		case !said.up:
			problem("node %d is down", id)
		case said.Stopping:
			problem("node %d is stopping", id)
		case !said.CaughtUp:
			problem("node %d has yet to catch up since it started", id)
		}
		if said.up {
			e.Node = said.Self
		}
		if said.up && slices.Contains(r.Missed, id) {
			problem("node %d has yet to get its share", id)
		}
		if e.State == roster.Leaving {
			problem("node %d is being removed", id)
		}
		if disk := c.diskOf(id); said.up && disk.Full {
			problem("node %d has only %s of disk free, so its shards refuse writes", id, inBytes(disk.FreeBytes))
		}
		for _, shard := range said.Damaged {
			problem("node %d has stopped its replica of shard %d, to rebuild it", id, shard)
		}
		status.Nodes = append(status.Nodes, api.Node{
			ID: id, HTTP: e.HTTP, Kafka: e.Kafka, Peer: e.Peer, Zone: e.Zone, Up: said.up, State: string(e.State), Release: said.Release, Format: said.Format,
		})
	}
	reports := c.reports()
	for _, s := range c.shards() {
		shard := c.describeGroup(s, r.Placement(s.id), reports)
		switch {
		case shard.Leader == 0:
			problem("%s has no leader", s)
		case len(shard.Joining) > 0:
			problem("%s is being copied to node %d", s, shard.Joining[0].Node)
		case len(shard.Leaving) > 0:
			problem("%s is leaving node %d", s, shard.Leaving[0])
		}
		if s.id == route.Meta {
			status.Metadata = shard
		} else {
			status.Shards = append(status.Shards, shard)
		}
	}
	status.Healthy = len(status.Problems) == 0
	return status
}

func (c *Cluster) describeGroup(s *shard, wanted roster.Placement, reports []*report) api.Shard {
	leader, said := c.leaderReport(s)
	shard := api.Shard{ID: s.id, Replicas: slices.Sorted(slices.Values(wanted.Nodes)), PreferredLeader: wanted.Leader}
	for _, r := range reports {
		shard.CommitSeq = max(shard.CommitSeq, r.Replicas[s.id].CommitSeq)
	}
	if !said.Leading {
		return shard
	}
	for _, r := range reports {
		node, replica := r.Self.Node, r.Replicas[s.id]
		votes := slices.ContainsFunc(said.Members, func(m raftshard.Replica) bool {
			return m.Voter && m.Node == node && (!r.up || m.Member == replica.Member)
		})
		if sent, copying := said.Transfers[node]; slices.Contains(wanted.Nodes, node) && (!votes || copying && r.up) {
			shard.Joining = append(shard.Joining, api.Joining{
				Node: node, SentBytes: sent.Sent, TotalBytes: sent.Total, EntriesBehind: said.Applied - min(replica.Applied, said.Applied),
			})
		}
	}
	shard.Leader, shard.Replicas = leader, nodesOf(said.Members, true)
	for _, node := range append(nodesOf(said.Members, false), shard.Replicas...) {
		if !slices.Contains(wanted.Nodes, node) {
			shard.Leaving = append(shard.Leaving, node)
		}
	}
	return shard
}
