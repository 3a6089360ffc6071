package cluster

import (
	"context"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/seq"
)

// led yields the shards that this node leads.
func (c *Cluster) led(yield func(*shard) bool) {
	for _, s := range c.shards() {
		if _, leading := s.leading(); leading && !yield(s) {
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
