package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/ids"
)

// Tx is one run of a transaction. It is a [Reader] whose reads see its own writes.
// In those, a [seq.Pending] reads back as itself and sorts after every real
// timestamp, and a row has no CommitSeq yet. A json.RawMessage that holds one can
// be written back, and is good for nothing else.
type Tx struct {
	client       *Client
	ctx          context.Context //nolint:containedctx // a Tx lives within one call
	id, shardKey string

	mu  sync.Mutex
	ops []Op
	// table is the first that was read.
	table string
	// reads is nil once the run has ended.
	reads map[string]bool
	// createdMicros is the _creationTime of the next insert.
	createdMicros int64
}

type insideTx struct{}

func (c *Client) newTx(ctx context.Context, shardKey string) *Tx {
	return &Tx{
		client: c, ctx: context.WithValue(ctx, insideTx{}, true), id: rand.Text(), shardKey: shardKey,
		reads: make(map[string]bool), createdMicros: time.Now().UnixMicro(),
	}
}

// Context returns the transaction's context, under which [Client.Action] refuses
// to run.
func (tx *Tx) Context() context.Context { return tx.ctx }

// Write adds ops to the transaction, and returns the _id of each. It sends nothing.
// An op that is refused fails the reads that depend on it, and the commit; to
// handle the refusal instead, write it in a nested [Tx.Mutate].
//
// It panics once the transaction's function has returned: the ops would be lost.
func (tx *Tx) Write(ops ...Op) []string {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.reads == nil {
		panic("client: Write on a transaction that has ended")
	}
	written := make([]string, len(ops))
	for i, op := range ops {
		// Each read evaluates the ops anew, so whatever a node would make up is fixed here.
		if op.wire.Op == "insert" && op.wire.ID == nil {
			op.wire.ID = new(ids.Next())
		}
		if op.wire.Op == "insert" || op.wire.Op == "upsert" {
			op.wire.CreationTime = cmp.Or(op.wire.CreationTime, float64(tx.createdMicros)/1000)
			tx.createdMicros++
		}
		written[i], tx.ops = op.row().id, append(tx.ops, op)
	}
	return written
}

func (tx *Tx) written() []Op {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	return tx.ops
}

// end returns what the commit needs. The reads are never nil.
func (tx *Tx) end() ([]Op, api.Tokens) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	reads := slices.AppendSeq(api.Tokens{}, maps.Keys(tx.reads))
	slices.Sort(reads)
	tx.reads = nil
	return tx.ops, reads
}

// read sends in with the ops that bear on it, and keeps its tokens.
func (tx *Tx) read(ctx context.Context, in api.DraftRead, bears func(index int, op *Op) bool) (api.DraftReply, error) {
	all, places := tx.written(), []int(nil)
	for i := range all {
		if !bears(i, &all[i]) {
			continue
		}
		op, bad := all[i].encoded(i)
		if bad != nil {
			return api.DraftReply{}, bad
		}
		in.Ops, places = append(in.Ops, op), append(places, i)
	}
	tx.mu.Lock()
	in.Beside = tx.table
	tx.mu.Unlock()
	if first := slices.IndexFunc(all, func(op Op) bool { return op.wire.Table != "" }); first >= 0 {
		in.Beside = cmp.Or(in.Beside, all[first].wire.Table)
	}
	in.Transaction, in.ShardKey = tx.id, tx.shardKey
	shard := 0
	if tx.shardKey != "" {
		shard = tx.client.router.shardOf("", tx.shardKey, "", "")
	}
	reply, err := ask[api.DraftReply](ctx, tx.client, "/v1/transactions/read", shard, &in)

	tx.mu.Lock()
	defer tx.mu.Unlock()
	switch {
	case tx.reads == nil:
		return reply, errorf(ErrInvalid, "the transaction has ended")
	case err != nil:
		return reply, renumber(err, places)
	}
	if in.Get != nil {
		tx.table = cmp.Or(tx.table, in.Get.Table)
	} else if in.Query != nil {
		tx.table = cmp.Or(tx.table, in.Query.Table)
	}
	for _, token := range reply.Reads {
		tx.reads[token] = true
	}
	return reply, renumber(fromWire(reply.Refusal).orNil(), places)
}

// renumber makes a refusal of one of some ops name its place among them all.
func renumber(err error, places []int) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		var sent int
		if _, other := fmt.Sscanf(refusal.Message, "ops[%d]", &sent); other == nil && sent < len(places) {
			refusal.Message = strings.Replace(refusal.Message, strconv.Itoa(sent), strconv.Itoa(places[sent]), 1)
		}
	}
	return err
}

func (tx *Tx) get(ctx context.Context, table string, key Key) (jsontext.Value, error) {
	if key.ShardKey != "" && key.ShardKey != tx.shardKey {
		return nil, errorf(ErrCrossShard, "the transaction's shard key is %q, so it cannot read a row of %q", tx.shardKey, key.ShardKey)
	}
	reply, err := tx.read(ctx, api.DraftRead{Get: &api.Get{Table: table, ID: key.ID, IncludeDeleted: key.IncludeDeleted}},
		func(_ int, op *Op) bool { return op.row() == rowName{table, key.ID} })
	return markPending(reply.Doc), err
}

func (tx *Tx) query(ctx context.Context, q *api.Query) (api.Page, error) {
	reply, err := tx.read(ctx, api.DraftRead{Query: q}, func(_ int, op *Op) bool { return op.wire.Table == q.Table })
	if err != nil || reply.Page == nil {
		return api.Page{}, err
	}
	for i, doc := range reply.Page.Page {
		reply.Page.Page[i] = markPending(doc)
	}
	return *reply.Page, nil
}

// markPending tells a document's placeholders from data that looks like one.
func markPending(doc jsontext.Value) jsontext.Value {
	return jsontext.Value(document.Resolve(string(doc), marker))
}
