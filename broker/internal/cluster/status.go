package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/raftshard"
)

// observe notices new leaders even when no request asks who they are.
func (c *Cluster) observe(context.Context) {
	for _, s := range c.shards {
		c.reignOf(s)
	}
}

// leaderReport returns what the shard's leader last said, if there is one.
func (c *Cluster) leaderReport(s *shard) (leader int, said replicaReport) {
	switch r, current := c.reignOf(s); {
	case !current || !c.isUp(r.leader):
		return 0, said
	case r.leader == c.options.Self.Node:
		return r.leader, s.report()
	default:
		return r.leader, c.peers[r.leader].report().Replicas[s.id]
	}
}

// Ready says what keeps the node from having joined and caught up, or nil.
func (c *Cluster) Ready() error {
	for _, s := range c.shards {
		_, said := c.leaderReport(s)
		switch {
		case !said.Leading:
			return fmt.Errorf("%s has no leader", s)
		case s.group == nil:
		case !slices.Contains(said.Members, raftshard.Replica{Member: c.options.Self.Member, Voter: true}):
			return fmt.Errorf("the replica of %s is being rebuilt", s)
		case !s.hasCaughtUp(said.Applied):
			return fmt.Errorf("the replica of %s is catching up", s)
		}
	}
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

// reports returns each node's last report, in order of id.
func (c *Cluster) reports() []*report {
	all := []*report{c.ownReport()}
	for _, r := range c.peers {
		all = append(all, r.report())
	}
	slices.SortFunc(all, func(a, b *report) int { return a.Self.Node - b.Self.Node })
	return all
}

// Status asks the nodes that are up for their state. The cluster is healthy if
// they all are, and every group has a leader and all its voters.
func (c *Cluster) Status(ctx context.Context) api.Cluster {
	ctx, cancel := context.WithTimeout(ctx, c.options.ElectionTimeout)
	defer cancel()
	var polls sync.WaitGroup
	for _, r := range c.peers {
		if r.report().up {
			polls.Go(func() { c.poll(ctx, r) })
		}
	}
	polls.Wait()

	status, reports := api.Cluster{ID: c.ID(), Healthy: true}, c.reports()
	for _, r := range reports {
		status.Nodes = append(status.Nodes, api.Node{ID: r.Self.Node, HTTP: r.Self.HTTP, Kafka: r.Self.Kafka, Up: r.up})
	}
	for _, s := range c.shards {
		leader, said := c.leaderReport(s)
		shard := api.Shard{ID: s.id, Leader: leader, Replicas: slices.Sorted(slices.Values(s.nodes()))}
		for _, r := range reports {
			shard.CommitSeq = max(shard.CommitSeq, r.Replicas[s.id].CommitSeq)
			if slices.Contains(shard.Replicas, r.Self.Node) {
				status.Healthy = status.Healthy && r.up && slices.Contains(said.Members, raftshard.Replica{Member: r.Self.Member, Voter: true})
			}
		}
		if s.id != route.Meta {
			status.Shards = append(status.Shards, shard)
		}
	}
	return status
}

// Progress describes the schema change that is under way, if there is one.
func (c *Cluster) Progress() *api.Progress {
	meta := c.shard(route.Meta).store.Status()
	if meta.Pending == nil {
		return nil
	}
	progress := &api.Progress{Version: meta.Pending.Version, Shards: c.Shards()}
	for _, name := range meta.Pending.TableNames() {
		next, _ := meta.Pending.Table(name)
		if table, ok := meta.Catalog.Table(name); ok {
			for _, x := range table.Lacks(next) {
				progress.Indexes = append(progress.Indexes, name+"."+x.Name)
			}
		}
	}
	for _, s := range c.shards {
		if _, said := c.leaderReport(s); said.Attempt == meta.Change.Attempt {
			if progress.Rows += said.Checked; said.Decided && s.id != route.Meta {
				progress.ShardsDone++
			}
		}
	}
	return progress
}

// Replicas describes this node's replicas. With digests it reads all their data.
func (c *Cluster) Replicas(ctx context.Context, digests bool) (api.Replicas, error) {
	out := api.Replicas{Node: c.options.Self.Node}
	describe := call[bool, api.Replica]{serve: (*Cluster).describe}
	for _, s := range c.shards {
		switch replica, err := describe.here(ctx, c, s, digests); {
		case err == nil:
			out.Replicas = append(out.Replicas, replica)
		case !errors.Is(err, peer.ErrNotServed):
			return out, err
		}
	}
	return out, nil
}

func (*Cluster) describe(_ context.Context, s *shard, digest bool) (api.Replica, error) {
	said := s.report()
	replica := api.Replica{Shard: s.id, Leading: said.Leading, Term: said.Term, Applied: said.Applied, CommitSeq: said.CommitSeq}
	if !digest {
		return replica, nil
	}
	if err := s.store.Checkpoint(); err != nil {
		return replica, err
	}
	pinned, err := s.store.Snapshot()
	if err != nil {
		return replica, err
	}
	replica.Applied = pinned.Position().Index
	replica.Digest, err = pinned.Digest()
	return replica, errors.Join(err, pinned.Close())
}
