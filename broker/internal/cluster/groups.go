package cluster

import (
	"context"

	"example.com/seqstream/broker/internal/group"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/kafkaproto"
)

// Groups returns the coordinator of the consumer groups on the shards that this
// node leads.
func (c *Cluster) Groups() kafkaproto.Coordinator { return c.groups }

func (c *Cluster) startGroups() {
	shards := make([]group.Shard, c.Shards())
	for i := range shards {
		shards[i] = groupShard{c.shard(i)}
	}
	c.groups = group.New(c.life, shards, c, c.options.Log)
	c.every(c.pollEvery(), c.groups.Tend)
}

// groupShard is a shard as a coordinator sees it.
type groupShard struct{ *shard }

func (s groupShard) Leading() (uint64, bool) {
	if s.group == nil {
		return 0, false
	}
	return s.group.Leading()
}

func (s groupShard) Read(ctx context.Context, prefix string) ([]command.Pair, error) {
	if err := s.group.Barrier(ctx); err != nil {
		return nil, err
	}
	return s.store.GroupPairs(prefix)
}

func (s groupShard) Write(term uint64, pairs []command.Pair) func(context.Context) error {
	wait := s.submit(&command.GroupWrite{Term: term, Pairs: pairs})
	return func(ctx context.Context) error {
		_, err := wait(ctx)
		return err
	}
}
