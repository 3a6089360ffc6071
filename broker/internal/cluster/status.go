package cluster

import (
	"context"
	"errors"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
)

// observe notices new leaders even when no request asks who they are.
func (c *Cluster) observe(context.Context) {
	for _, s := range c.shards() {
		c.reignOf(s)
	}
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
	for _, s := range c.shards() {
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
	for _, s := range c.shards() {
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
