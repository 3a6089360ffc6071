package cluster

import (
	"context"

	"example.com/seqstream/broker/internal/group"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/kafkaproto"
	"example.com/seqstream/raftshard"
)

// Groups returns the coordinator of the consumer groups on the shards that this
// node leads.
func (c *Cluster) Groups() kafkaproto.Coordinator { return c.groups }

func (c *Cluster) startGroups() {
	shards := make([]group.Shard, c.Shards())
	for i := range shards {
		shards[i] = groupShard{c, i}
	}
	c.groups = group.New(c.life, shards, c, c.options.Log)
	c.every(c.pollEvery(), c.groups.Tend)
}

// groupShard is a shard as a coordinator sees it, whichever replica the node has.
type groupShard struct {
	c  *Cluster
	id int
}

func (g groupShard) Leading() (uint64, bool) { return g.c.shard(g.id).leading() }

func (g groupShard) Read(ctx context.Context, prefix string) ([]command.Pair, error) {
	s := g.c.shard(g.id)
	if s.group == nil {
		return nil, raftshard.ErrNotLeader
	}
	if err := s.group.Barrier(ctx); err != nil {
		return nil, err
	}
	return s.store.GroupPairs(prefix)
}

func (g groupShard) Write(term uint64, pairs []command.Pair) func(context.Context) error {
	s := g.c.shard(g.id)
	if s.group == nil {
		return func(context.Context) error { return raftshard.ErrNotLeader }
	}
	wait := s.submit(&command.GroupWrite{Term: term, Pairs: pairs})
	return func(ctx context.Context) error {
		_, err := wait(ctx)
		return err
	}
}
