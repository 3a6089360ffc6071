package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/seq"
	"example.com/seqstream/store"
)

var (
	surveyCall  = call[struct{}, []topic.Hold]{"survey", false, (*Cluster).serveSurvey}
	marginsCall = call[[]topic.Hold, []api.Hold]{"margins", false, (*Cluster).serveMargins}
	fenceCall   = call[struct{}, struct{}]{"fence", false, (*Cluster).serveFence}
)

// gather asks some shards at once.
func gather[T any](ctx context.Context, shards []int, ask func(context.Context, int) ([]T, error)) (all []T, _ error) {
	var mu sync.Mutex
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(16)
	for _, shard := range shards {
		calls.Go(func() error {
			some, err := ask(ctx, shard)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, some...)
			return err
		})
	}
	err := calls.Wait()
	return all, err
}

// Fence has the data shards refuse any trim that rests on an earlier survey.
func (c *Cluster) Fence(ctx context.Context, shards []int) error {
	_, err := gather(ctx, shards, func(ctx context.Context, shard int) ([]struct{}, error) {
		_, err := fenceCall.onLeader(ctx, c, shard, struct{}{})
		return nil, err
	})
	return err
}

func (*Cluster) serveFence(ctx context.Context, s *shard, none struct{}) (struct{}, error) {
	_, err := s.proposeHere(ctx, new(command.Fence))
	return none, err
}

// survey returns the holds of one group or of all, by the shard that they are on.
func (c *Cluster) survey(ctx context.Context, group string) (map[int][]topic.Hold, error) {
	var shards []int
	for shard := range c.Shards() {
		if group == "" || shard == seq.ShardOf(group, c.Shards()) {
			shards = append(shards, shard)
		}
	}
	holds, err := gather(ctx, shards, func(ctx context.Context, shard int) ([]topic.Hold, error) {
		return surveyCall.onLeader(ctx, c, shard, struct{}{})
	})
	return holdsByShard(holds, group), err
}

// holdsByShard keeps those of one group, or of all.
func holdsByShard(holds []topic.Hold, group string) map[int][]topic.Hold {
	byShard := make(map[int][]topic.Hold)
	for _, h := range holds {
		if group == "" || h.Group == group {
			byShard[int(h.Partition)] = append(byShard[int(h.Partition)], h)
		}
	}
	return byShard
}

func (c *Cluster) serveSurvey(ctx context.Context, s *shard, _ struct{}) ([]topic.Hold, error) {
	if !c.hasRefreshed.Load() { // it would miss the subscribers of topics that it does not know
		return nil, raftshard.ErrNotLeader
	}
	if holds, ok := c.groups.Holds(ctx, s.id); ok {
		return holds, nil
	}
	return nil, raftshard.ErrNotLeader
}

// Holds says how close groups are to losing records.
func (c *Cluster) Holds(ctx context.Context, group string) ([]api.Hold, error) {
	holds, err := c.survey(ctx, group)
	if err != nil {
		return nil, err
	}
	margins, err := gather(ctx, slices.Collect(maps.Keys(holds)), func(ctx context.Context, shard int) ([]api.Hold, error) {
		return marginsCall.onLeader(ctx, c, shard, holds[shard])
	})
	return slices.SortedFunc(slices.Values(margins), func(a, b api.Hold) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}), err
}

func (c *Cluster) serveMargins(_ context.Context, s *shard, holds []topic.Hold) ([]api.Hold, error) {
	return s.store.Margins(holds, c.Now().UnixMilli()), nil
}

func (s *shard) proposer(ctx context.Context) func(command.Command) error {
	return func(cmd command.Command) error {
		_, err := s.submit(cmd)(ctx)
		return err
	}
}

// expiries also trims what is past a hard limit, which waits for no other shard.
func (c *Cluster) expiries(ctx context.Context) map[*shard]*store.Expiry {
	expiries := make(map[*shard]*store.Expiry)
	for s := range c.led {
		if s.id == route.Meta {
			continue
		}
		expiry, err := s.store.Expire(c.Now().UnixMilli(), s.proposer(ctx))
		if c.noteCleaning(s, err); expiry != nil {
			expiries[s] = expiry
		}
	}
	return expiries
}

// releaseExpired trims what is past its retention and that no group holds.
func (c *Cluster) releaseExpired(ctx context.Context) {
	expiries := c.expiries(ctx)
	if len(expiries) == 0 {
		return
	}
	began := time.Now()
	holds, err := c.survey(ctx, "")
	if err != nil {
		return
	}
	// A group may hold records for weeks, so surveys get a twentieth of the time.
	rest := time.After(20 * min(time.Since(began), time.Second))
	for s, expiry := range expiries {
		c.noteCleaning(s, expiry.Release(holds[s.id], s.proposer(ctx)))
	}
	select {
	case <-rest:
	case <-ctx.Done():
	}
}

// cleanTopics runs the retention and compaction that need no survey.
func (c *Cluster) cleanTopics(ctx context.Context) {
	c.expiries(ctx)
	for s := range c.led {
		c.noteCleaning(s, s.store.Clean(c.Now().UnixMilli(), s.proposer(ctx)))
	}
}

// noteCleaning leaves a failure to the next round.
func (c *Cluster) noteCleaning(s *shard, err error) {
	if err != nil && !api.AsError(err).Code.Passing() {
		c.options.Log.Warn("could not clean a topic", "shard", s.id, "error", err)
	}
}
