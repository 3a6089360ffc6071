package cluster

import (
	"context"
	"slices"
	"time"

	"example.com/seqstream/raftshard"
)

// Vitals is the cluster's health, as this node sees it.
type Vitals struct {
	Peers []PeerVitals
	// Shards starts with the metadata group.
	Shards []ShardVitals
}

// PeerVitals describes another node.
type PeerVitals struct {
	Node int
	Up   bool
	// ClockAhead is by how much its clock leads this node's, if it is up.
	ClockAhead time.Duration
}

// ShardVitals describes a shard, whether or not this node has a replica of it.
type ShardVitals struct {
	ID            int
	HasLeader     bool
	LeaderChanges uint64
	// Replicas is how many it should have, and Available how many are up and can vote.
	Replicas, Available int
	// Behind gives, if this node leads, the entries that each other available
	// replica has yet to apply.
	Behind map[int]uint64
}

// Vitals asks the nodes that are up for their state, and goes by their last answers
// once ctx ends.
func (c *Cluster) Vitals(ctx context.Context) (v Vitals) {
	// Read before the followers are asked, so that the time to ask them is not lag.
	own := c.ownReport()
	c.pollBriefly(ctx)
	reports := c.reports()
	for _, r := range reports {
		if r.Self.Node != own.Self.Node {
			midway := r.clock.asked.Add(r.clock.answered.Sub(r.clock.asked) / 2)
			ahead := time.Unix(0, r.clock.nanos).Add(time.Since(midway)).Sub(c.options.WallClock())
			v.Peers = append(v.Peers, PeerVitals{r.Self.Node, r.up, ahead})
		}
	}
	for _, s := range c.shards() {
		v.Shards = append(v.Shards, c.vitalsOf(s, own, reports))
	}
	return v
}

func (c *Cluster) vitalsOf(s *shard, own *report, reports []*report) ShardVitals {
	_, said := c.leaderReport(s)
	nodes, here := c.roster().Placement(s.id).Nodes, own.Replicas[s.id]
	v := ShardVitals{ID: s.id, HasLeader: said.Leading, LeaderChanges: s.leaderChanges.Load(), Replicas: len(nodes), Behind: make(map[int]uint64)}
	for _, r := range reports {
		// Only a leader says who votes. During a move, that is not who should.
		votes := slices.Contains(nodes, r.Self.Node)
		if said.Leading {
			votes = slices.Contains(said.Members, raftshard.Replica{Member: r.Replicas[s.id].Member, Voter: true})
		}
		if !votes || !r.runs(s.id) {
			continue
		}
		v.Available++
		if here.Leading && r.Self.Node != own.Self.Node {
			v.Behind[r.Self.Node] = here.Applied - min(here.Applied, r.Replicas[s.id].Applied)
		}
	}
	return v
}
