package gateway

import (
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/raftshard"
)

// pending is a mutation that is ready to be proposed, and where its result goes.
type pending struct {
	*compiled
	encoded []byte
	result  *api.Result
}

func (r *request) mutate() (*api.Commit, error) {
	began := time.Now()
	body, err := r.mutations()
	if err != nil {
		return nil, err
	}
	result := r.commit(began, []jsontext.Value{body})[0]
	if result.Error != nil {
		return nil, result.Error
	}
	return result.Commit, nil
}

func (r *request) mutateBatch() (api.BatchReply, error) {
	began := time.Now()
	body, err := r.mutations()
	if err != nil {
		return api.BatchReply{}, err
	}
	var batch api.Batch
	// Repeated names and bad text fail the one mutation that has them, later.
	switch bad := api.Decode(body, &batch, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); {
	case bad != nil:
		return api.BatchReply{}, bad
	case batch.Mutations == nil:
		return api.BatchReply{}, api.Errorf(api.Invalid, "\"mutations\" is missing")
	}
	return api.BatchReply{Results: r.commit(began, batch.Mutations)}, nil
}

// commit works on the shards in parallel, and on each in the order given.
func (r *request) commit(began time.Time, mutations []jsontext.Value) []api.Result {
	results := make([]api.Result, len(mutations))
	byShard := make(map[int][]pending)
	var held *api.Error
	micros := began.UnixMicro()
	for i, text := range mutations {
		if held != nil {
			results[i].Error = held
			continue
		}
		p, bad := r.prepare(text, micros, byShard)
		if bad != nil {
			// Its shard is not known, so no later mutation may overtake it.
			if results[i].Error = bad; bad.Code.Passing() {
				held = bad
			}
			continue
		}
		p.result, micros = &results[i], micros+int64(len(p.Ops))
		byShard[p.shard] = append(byShard[p.shard], p)
	}
	var shards sync.WaitGroup
	for shard, queue := range byShard {
		if len(byShard) == 1 {
			r.propose(shard, queue)
		} else {
			shards.Go(func() { r.propose(shard, queue) })
		}
	}
	shards.Wait()
	r.metrics.committed(results, time.Since(began))
	return results
}

func (r *request) prepare(text []byte, beganMicros int64, earlier map[int][]pending) (pending, *api.Error) {
	var m api.Mutation
	if bad := api.Decode(text, &m); bad != nil {
		return pending{}, bad
	}
	c, bad := compile(&m)
	if bad == nil {
		_, bad = routed(r, func(in *catalog.Catalog) (*compiled, *api.Error) {
			if refusal := r.permit(in, c, false); refusal != nil {
				return c, refusal
			}
			return c, r.route(in, m.ShardKey, c)
		})
	}
	if bad != nil {
		return pending{}, bad
	}
	if c.Session.ID != "" && r.login.User != "" { // or one user could spend another's numbers, and so drop its writes
		c.Session.ID = r.login.User + "/" + c.Session.ID
	}
	c.BeganMicros, c.Follows = beganMicros, len(earlier[c.shard]) > 0
	encoded := command.Encode(&c.Mutation)
	if len(encoded) > limits.MutationBytes {
		return pending{}, api.Errorf(api.TooLarge, "the mutation has %d bytes; the limit is %d, so split it", len(encoded), limits.MutationBytes)
	}
	return pending{compiled: c, encoded: encoded}, nil
}

// propose sends one entry's worth at a time. After a failure that a retry can
// mend it sends no more, so that the retry keeps the order.
func (r *request) propose(shard int, queue []pending) {
	for len(queue) > 0 {
		var commands [][]byte
		for size := 0; len(commands) < len(queue); {
			next := queue[len(commands)].encoded
			if size += len(next); size > raftshard.EntryBytes && len(commands) > 0 {
				break
			}
			commands = append(commands, next)
		}
		if !r.cluster.IsLed(shard) { // the other shards' writes do not wait for its election
			r.exchange.turn.Release()
		}
		outcomes, err := r.cluster.Propose(r.Context(), shard, commands)
		for i, p := range queue[:len(commands)] {
			switch {
			case err != nil:
				p.result.Error = api.AsError(err)
			case outcomes[i].Err != nil:
				p.result.Error = r.withhold(p.compiled, outcomes[i].Err)
			default:
				p.result.Commit = p.commitOf(outcomes[i])
			}
		}
		last := queue[len(commands)-1].result.Error
		if queue = queue[len(commands):]; err != nil || last != nil && last.Code.Passing() {
			for _, p := range queue {
				p.result.Error = api.Errorf(api.Unavailable, "not tried, since an earlier mutation on shard %d failed", shard)
			}
			return
		}
	}
}

func (c *compiled) commitOf(outcome command.Outcome) *api.Commit {
	commit := &api.Commit{Shard: c.shard, CommitTs: outcome.Ts, Replayed: outcome.Replayed, IDs: make([]*string, len(c.Ops))}
	if outcome.Seq != 0 {
		commit.CommitSeq = &outcome.Seq
	}
	if c.returns != "" {
		commit.Return = jsontext.Value(document.Resolve(c.returns, document.Stamp(outcome.Ts)))
	}
	firstIDs := outcome.GeneratedIDs
	for i := range c.Ops {
		switch op := &c.Ops[i]; {
		case op.Kind == command.Publish:
		case op.Generated && len(firstIDs) > 0:
			commit.IDs[i], firstIDs = &firstIDs[0], firstIDs[1:]
		default:
			commit.IDs[i] = &op.ID
		}
	}
	return commit
}
