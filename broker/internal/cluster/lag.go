package cluster

// What the metrics say of consumer groups. They are most needed when part of the
// cluster is down, so a shard that does not answer costs only its own part.

import (
	"context"
	"maps"
	"slices"

	"example.com/seqstream/broker/internal/group"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store"
)

// Lag is how many records of a topic follow a group's committed offsets.
type Lag struct {
	Group, Topic string
	Records      int64
}

// span is the bounds of a partition.
type span struct {
	Log   command.Log `json:"log"`
	Start int64       `json:"start"`
	End   int64       `json:"end"`
	Gaps  store.Gaps  `json:"gaps,omitzero"`
}

var (
	spansCall     = call[[]command.Log, []span]{"spans", false, (*Cluster).serveSpans}
	positionsCall = call[struct{}, []group.Position]{serve: (*Cluster).servePositions}
)

func (*Cluster) serveSpans(_ context.Context, s *shard, logs []command.Log) (spans []span, _ error) {
	for _, id := range logs {
		if log, open := s.store.Partition(id); open {
			start, end := log.Bounds()
			spans = append(spans, span{id, start, end, log.Gaps()})
		}
	}
	return spans, nil
}

func (*Cluster) servePositions(_ context.Context, s *shard, _ struct{}) ([]group.Position, error) {
	return group.Positions(s.store.GroupPairs)
}

// Lags covers the groups on the shards that this node leads, and on those of its
// replicas that have no leader.
func (c *Cluster) Lags(ctx context.Context) (lags []Lag) {
	type reader struct {
		group, topic string
		offset       int64
	}
	topics, readers := c.Topics(), make(map[int]map[command.Log][]reader)
	for _, p := range c.positions(ctx) {
		t := topics.Numbered(p.Topic)
		if t == nil || t == topic.Offsets {
			continue
		}
		shard, id := t.ShardOf(p.Partition), logOf(t, p.Partition)
		if readers[shard] == nil {
			readers[shard] = make(map[command.Log][]reader)
		}
		readers[shard][id] = append(readers[shard][id], reader{p.Group, t.Name, p.Offset})
	}
	parts, _ := gather(ctx, slices.Collect(maps.Keys(readers)), func(ctx context.Context, shard int) (parts []Lag, _ error) {
		for _, s := range c.spans(ctx, shard, slices.Collect(maps.Keys(readers[shard]))) {
			for _, r := range readers[shard][s.Log] {
				parts = append(parts, Lag{r.group, r.topic, s.Gaps.Count(max(r.offset, s.Start), s.End)})
			}
		}
		return parts, nil
	})
	sums := make(map[[2]string]int64)
	for _, part := range parts {
		sums[[2]string{part.Group, part.Topic}] += part.Records
	}
	for name, records := range sums {
		lags = append(lags, Lag{name[0], name[1], records})
	}
	return lags
}

func (c *Cluster) positions(ctx context.Context) (all []group.Position) {
	for shard := range c.Shards() {
		if leader, _ := c.leaderReport(c.shard(shard)); leader == 0 || leader == c.options.Self.Node {
			some, _ := positionsCall.here(ctx, c, c.shard(shard), struct{}{})
			all = append(all, some...)
		}
	}
	return all
}

// spans asks the leader, or failing that any replica that this node has.
func (c *Cluster) spans(ctx context.Context, shard int, logs []command.Log) []span {
	if leader, _ := c.leaderReport(c.shard(shard)); leader != 0 {
		if spans, err := spansCall.onLeader(ctx, c, shard, logs); err == nil {
			return spans
		}
	}
	spans, _ := spansCall.here(ctx, c, c.shard(shard), logs)
	return spans
}

// HoldsHere returns the holds on the shards that this node leads, of the groups whose
// coordinators answer.
func (c *Cluster) HoldsHere(ctx context.Context) (margins []api.Hold) {
	var led, answering []int
	for shard := range c.Shards() {
		leader, _ := c.leaderReport(c.shard(shard))
		if leader != 0 {
			answering = append(answering, shard)
		}
		if leader == c.options.Self.Node {
			led = append(led, shard)
		}
	}
	if len(led) == 0 {
		return nil
	}
	holds, _ := gather(ctx, answering, func(ctx context.Context, shard int) ([]topic.Hold, error) {
		some, _ := surveyCall.onLeader(ctx, c, shard, struct{}{})
		return some, nil
	})
	byShard := holdsByShard(holds, "")
	for _, shard := range led {
		some, _ := marginsCall.here(ctx, c, c.shard(shard), byShard[shard])
		margins = append(margins, some...)
	}
	return margins
}
