package client

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/seq"
)

// Mutation is a list of ops that commit together or not at all.
type Mutation struct {
	// ShardKey may be left out where the documents or their ids show it, and must
	// be for tables that are not sharded.
	ShardKey string
	// IdempotencyKey makes the mutation safe to send again, from any process: a
	// repeat gets the first outcome. The client's own retries need none.
	IdempotencyKey string
	Ops            []Op

	// wire holds the rest of the request.
	wire api.Mutation
}

// ParseMutation reads a mutation in the JSON of the HTTP API, placeholders
// included.
func ParseMutation(text []byte) (Mutation, error) {
	var m Mutation
	if bad := api.Decode(text, &m.wire); bad != nil {
		return m, fromWire(bad)
	}
	m.ShardKey, m.IdempotencyKey = m.wire.ShardKey, m.wire.IdempotencyKey
	for _, op := range m.wire.Ops {
		m.Ops = append(m.Ops, Op{wire: op})
	}
	return m, nil
}

// Commit is a committed mutation.
type Commit struct {
	Shard int
	// Seq is the mutation's _commitSeq, or 0 if it published nothing.
	Seq seq.Seq
	Ts  seq.Timestamp
	// IDs has each op's _id, generated ones included. That of a publish is empty.
	IDs []string
	// Return is the "return" of a parsed mutation, with placeholders resolved.
	Return stdjson.RawMessage
	// Replayed says that an earlier attempt, or an earlier call with the same
	// idempotency key, made the commit.
	Replayed bool
}

// Write commits ops as one mutation. It is short for [Client.Commit].
func (c *Client) Write(ctx context.Context, shardKey string, ops ...Op) (Commit, error) {
	return c.Commit(ctx, Mutation{ShardKey: shardKey, Ops: ops})
}

// Commit returns once m is on disk on a majority of its shard's replicas. After
// any error but [ErrOutcomeUnknown], it has not committed and never will.
func (c *Client) Commit(ctx context.Context, m Mutation) (Commit, error) {
	call := c.begin(m)
	defer c.finish(&call)
	if call.body == nil {
		return call.result(ctx)
	}
	for retry := (retrier{client: c}); ; {
		latest := c.lane(c.shardOf(&call.wire)).submit(ctx, call.body)
		if len(m.Ops) == 0 && latest.err != nil && latest.err.Code == ErrDiskFull { // for the writes that it rode with
			latest = c.post(ctx, c.shardOf(&call.wire), [][]byte{call.body})[0]
		}
		if call.record(latest); !retry.again(ctx, latest.err) {
			return call.result(ctx)
		}
	}
}

// Result is the end of one mutation of [Client.CommitAll].
type Result struct {
	Commit Commit
	Err    error
}

// CommitAll commits each mutation on its own, in the order given within each
// shard. A refused one does not stop the rest. If the cluster stays out of reach,
// those that were not yet sent fail with [ErrUnavailable]. [ErrDiskFull] stops the
// rest too, so that sending the failed ones again keeps the order.
func (c *Client) CommitAll(ctx context.Context, mutations []Mutation) []Result {
	results := make([]Result, 0, len(mutations))
	var stuck *Error
	for chunk := range slices.Chunk(mutations, requestMutations) {
		calls := make([]call, len(chunk))
		var open []*call
		for i, m := range chunk {
			if calls[i] = c.begin(m); calls[i].body != nil {
				open = append(open, &calls[i])
			}
		}
		for len(open) > 0 && stuck == nil {
			n := fitting(open, func(c *call) int { return len(c.body) })
			stuck, open = c.settle(ctx, open[:n:n]), open[n:]
		}
		for _, untried := range open {
			untried.err = errorf(ErrUnavailable, "not tried, since an earlier mutation failed: %s", stuck.Message)
			if stuck.Code == ErrDiskFull {
				untried.err.Code = ErrDiskFull
			}
		}
		for i := range calls {
			commit, err := calls[i].result(ctx)
			results = append(results, Result{commit, err})
			c.finish(&calls[i])
		}
	}
	return results
}

// settle repeats those of the calls that fail in passing, in their order, and
// returns the failure that it gave up on.
func (c *Client) settle(ctx context.Context, open []*call) *Error {
	for retry := (retrier{client: c}); ; {
		bodies := make([][]byte, len(open))
		for i, call := range open {
			bodies[i] = call.body
		}
		var failed []*call
		var failure *Error
		for i, latest := range c.post(ctx, c.shardOf(&open[0].wire), bodies) {
			if open[i].record(latest); latest.err != nil && latest.err.Code.passing() {
				if failed = append(failed, open[i]); failure == nil || failure.Code != ErrDiskFull {
					failure = latest.err
				}
			}
		}
		if open = failed; !retry.again(ctx, failure) {
			return failure
		}
	}
}

// call is a mutation across its attempts.
type call struct {
	wire api.Mutation
	// body is nil if the mutation cannot be sent.
	body       []byte
	ownSession bool
	outcome
}

func (c *Client) begin(m Mutation) call {
	out := call{wire: m.wire}
	out.wire.ShardKey, out.wire.IdempotencyKey = m.ShardKey, m.IdempotencyKey
	if out.wire.Ops, out.err = wireOps(m.Ops); out.err != nil {
		return out
	}
	if out.ownSession = m.IdempotencyKey == "" && m.wire.Session.ID == "" && len(m.Ops) > 0; out.ownSession {
		out.wire.Session = c.sessions.take()
	}
	// Documents were checked for repeated names when they were encoded.
	switch body, err := json.Marshal(&out.wire, jsontext.AllowDuplicateNames(true)); {
	case err != nil:
		out.err = errorf(ErrInvalid, "%v", err)
	case len(body) > limits.RequestBytes/2:
		out.err = errorf(ErrTooLarge, "the mutation has %d bytes; the limit is %d, so split it", len(body), limits.MutationBytes)
	default:
		out.body = body
	}
	return out
}

func (c *Client) finish(call *call) {
	if call.ownSession {
		c.sessions.put(call.wire.Session)
	}
}

// shardOf goes by the first op. If that shows no shard, the node finds out.
func (c *Client) shardOf(m *api.Mutation) int {
	if m.ShardKey != "" || len(m.Ops) == 0 {
		return c.router.shardOf("", m.ShardKey, "", "")
	}
	// A generated id is drawn to fall on the shard of the key that guards retries.
	op, id := &m.Ops[0], cmp.Or(m.IdempotencyKey, m.Session.ID)
	if op.ID != nil {
		id = *op.ID
	}
	return c.router.shardOf(op.Table, "", id, string(op.Doc))
}

// record takes in an attempt. After one that may have committed, a refusal counts
// only if it is one that the shard remembers: any other may come from a node that
// never asked the shard.
func (c *call) record(latest outcome) {
	remembered := []Code{ErrExists, ErrNotFound, ErrConditionFailed, ErrConflict, ErrIdempotencyMismatch}
	switch err := latest.err; {
	case err == nil || err.Code.passing() || slices.Contains(remembered, err.Code):
		c.outcome = outcome{latest.commit, later(c.err, err)}
	case err.Code == Code(api.Internal) || c.err != nil && c.err.Code == ErrOutcomeUnknown:
		c.err = stillUnknown(err)
	default:
		c.err = err
	}
}

func (c *call) result(ctx context.Context) (Commit, error) {
	if c.err != nil {
		if c.err.Code == ErrOutcomeUnknown && len(c.wire.Ops) == 0 { // it had nothing to write
			c.err = errorf(ErrUnavailable, "the transaction's reads could not be confirmed: %s", c.err.Message)
		}
		return Commit{}, ended(ctx, c.err)
	}
	in := c.commit
	out := Commit{Shard: in.Shard, Ts: in.CommitTs, IDs: make([]string, len(in.IDs)), Return: stdjson.RawMessage(in.Return), Replayed: in.Replayed}
	if in.CommitSeq != nil {
		out.Seq = *in.CommitSeq
	}
	for i, id := range in.IDs {
		if id != nil {
			out.IDs[i] = *id
		}
	}
	return out, nil
}
