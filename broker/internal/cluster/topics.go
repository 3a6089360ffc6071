package cluster

// The metadata group decides each change of the ordinary topics. Every shard's
// leader then brings its own shard up to the latest revision that its node has
// seen, so a change needs no driver to finish it.

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/raftshard"
)

var editTopicsCall = call[topicEdits, []topic.Result]{"editTopics", true, (*Cluster).serveEditTopics}

type topicEdits struct {
	Edits  []topic.Edit `json:"edits"`
	DryRun bool         `json:"dryRun"`
}

// EditTopics returns once the nodes that are up serve the result.
func (c *Cluster) EditTopics(ctx context.Context, edits []topic.Edit, dryRun bool) ([]topic.Result, error) {
	return editTopicsCall.onLeader(ctx, c, route.Meta, topicEdits{edits, dryRun})
}

func (c *Cluster) serveEditTopics(ctx context.Context, meta *shard, req topicEdits) ([]topic.Result, error) {
	results, changed, err := c.editTopics(ctx, meta, req)
	if changed {
		c.announce(ctx)
	}
	return results, err
}

func (c *Cluster) editTopics(ctx context.Context, meta *shard, req topicEdits) (_ []topic.Result, changed bool, _ error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	if err := meta.group.Barrier(ctx); err != nil {
		return nil, false, err
	}
	status := meta.store.Status()
	next, results := status.Topics.Edit(req.Edits, c.Shards(), status.InSchema)
	if req.DryRun || next == status.Topics {
		return results, false, nil
	}
	err := meta.proposeTopics(ctx, next.Since(status.Topics.Revision))
	return results, err == nil, err
}

func (s *shard) proposeTopics(ctx context.Context, delta topic.Delta) error {
	encoded, err := json.Marshal(delta)
	if err != nil {
		return err
	}
	outcome, err := s.proposeHere(ctx, &command.Topics{Delta: string(encoded)})
	if outcome.Err != nil { // it was overtaken, and is to be made again
		return raftshard.ErrNotLeader
	}
	return err
}

// followTopics updates the shards that this node leads. A failure only puts that
// off until the next round.
func (c *Cluster) followTopics(ctx context.Context) {
	latest := c.Topics().Registry
	var shards sync.WaitGroup
	for s := range c.led {
		if have := s.store.Status().Topics.Revision; s.id != route.Meta && have < latest.Revision {
			shards.Go(func() { _ = s.proposeTopics(ctx, latest.Since(have)) })
		}
	}
	shards.Wait()
}
