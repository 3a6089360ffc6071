package gateway

// A transaction keeps no state on any node. Its reads return tokens, which its
// mutation brings back: one for the scope and the schema that it read under, and
// one for each range of keys.

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/seq"
	"example.com/seqstream/store"
)

// The first character of a token.
const (
	scopeToken = "s"
	rangeToken = "r"
)

var tokenEncoding = base64.RawURLEncoding

// stampOf returns a transaction's stand-in for its commit timestamp. It sorts
// after every real one, and is too random for any data to be equal to it.
func stampOf(transaction string) seq.Timestamp {
	hash := sha256.Sum256([]byte(transaction))
	return seq.Timestamp(9e18 + binary.BigEndian.Uint64(hash[:])%2e17)
}

// draftRead is a read inside a transaction, on its way to a shard.
type draftRead struct {
	store.DraftRequest
	query planned
}

func (r *request) readDraft() (*api.DraftReply, error) {
	began := time.Now()
	in, err := decodeBody[api.DraftRead](r, draftBody)
	if err != nil {
		return nil, err
	}
	d, bad := routed(r, func(c *catalog.Catalog) (draftRead, *api.Error) { return r.planDraft(c, in) })
	if bad != nil {
		return nil, bad
	}
	d.Mutation.BeganMicros = began.UnixMicro()
	scope := d.Mutation.Scope
	shard, rows := scope.Shard(r.cluster.Shards()), 1
	if d.Query != nil {
		rows = d.query.Limit
	}
	draft, err := inRoom(r, pageBytes(rows), []int{shard}, func(room store.Room) (store.Draft, error) {
		if d.Query != nil {
			d.Query.Room = room
		}
		return r.cluster.Draft(r.Context(), shard, d.DraftRequest)
	})
	if err != nil {
		return nil, err
	}
	var w codec.Writer
	w.Byte(byte(scope.Placement))
	w.Text(scope.Key)
	w.Uint(draft.SchemaVersion)
	reply := &api.DraftReply{Refusal: draft.Err, Reads: api.Tokens{scopeToken + tokenEncoding.EncodeToString(w)}}
	for _, read := range draft.Reads {
		reply.Reads = append(reply.Reads, rangeToken+tokenEncoding.EncodeToString(read))
	}
	asWritten := func(doc jsontext.Value) jsontext.Value {
		return []byte(document.Unresolve(string(doc), document.Stamp(d.Stamp)))
	}
	if draft.Doc != nil {
		reply.Doc = asWritten(draft.Doc)
	} else if d.Query != nil && draft.Err == nil {
		reply.Page = d.query.page(draft.Result.Hits, draft.Result.More)
		for i, doc := range reply.Page.Page {
			reply.Page.Page[i] = asWritten(doc)
		}
	}
	return reply, nil
}

func (r *request) planDraft(c *catalog.Catalog, in *api.DraftRead) (d draftRead, _ *api.Error) {
	if bad := route.CheckKey("transaction", in.Transaction); bad != nil {
		return d, bad
	}
	d.Stamp = stampOf(in.Transaction)
	m, bad := compile(&api.Mutation{ShardKey: in.ShardKey, Ops: in.Ops, Reads: api.Tokens{}})
	if bad == nil {
		bad = r.permit(c, m, true)
	}
	if bad != nil {
		return d, bad
	}
	for i := range m.Ops {
		if op := &m.Ops[i]; op.Generated && op.Kind != command.Publish {
			return d, op.Blame(i, api.Errorf(api.Invalid, "a transaction gives its own ids, since each read would generate others"))
		}
	}
	if m.readScope, bad = r.planDraftRead(c, in, &d); bad == nil {
		bad = r.route(c, in.ShardKey, m)
	}
	if other, ok := c.Table(in.Beside); ok && bad == nil && r.login.Rights().May(access.See, api.OnTable, in.Beside) &&
		(route.PlacementOf(other.Table) == route.Global) != (m.Scope.Placement == route.Global) {
		bad = api.Errorf(api.CrossShard, "the transaction has used table %q; global tables cannot mix with others", in.Beside)
	}
	d.Mutation = m.Mutation
	return d, bad
}

// planDraftRead returns the scope of the get or the query, if there is one.
func (r *request) planDraftRead(c *catalog.Catalog, in *api.DraftRead, d *draftRead) (_ *route.Scope, bad *api.Error) {
	var at place
	switch {
	case in.Get != nil && in.Query != nil:
		return nil, api.Errorf(api.Invalid, "give get or query, not both")
	case in.Get != nil:
		if bad = route.CheckKey("_id", in.Get.ID); bad == nil {
			at, bad = r.locateIn(c, in.Get.Table, in.ShardKey, in.Get.ID, anyShard)
		}
		d.Get = &store.GetRequest{Table: at.table, ShardKey: at.key, ID: in.Get.ID, IncludeDeleted: in.Get.IncludeDeleted}
	case in.Query == nil:
		return nil, nil
	case in.Query.Shard != nil || in.Query.ShardKey != "" && in.Query.ShardKey != in.ShardKey:
		return nil, api.Errorf(api.CrossShard, "a transaction reads only the rows of its own shard key")
	default:
		in.Query.ShardKey = in.ShardKey
		if d.query, bad = r.plan(c, in.Query, document.Stamp(d.Stamp)); bad != nil {
			return nil, bad
		}
		if at, d.Query = d.query.at, new(d.query.request()); at.shard == anyShard {
			bad = api.Errorf(api.ShardRequired, "table %q is sharded, so a transaction that reads it needs a shard key", in.Query.Table)
		}
	}
	return &route.Scope{Placement: at.placement, Key: at.key}, bad
}

// takeTokens gives m the reads that it must still agree with.
func (m *compiled) takeTokens(tokens api.Tokens) *api.Error {
	for _, token := range tokens {
		kind := token[:min(len(token), 1)]
		raw, err := tokenEncoding.DecodeString(token[len(kind):])
		in := codec.NewReader(string(raw))
		var scope route.Scope
		var version uint64
		if kind == rangeToken {
			m.Reads = append(m.Reads, command.ReadFrom(in))
		} else {
			scope, version = route.Scope{Placement: route.Placement(in.Byte()), Key: in.Text()}, in.Uint()
		}
		switch {
		case err != nil || in.Finish() != nil || kind != rangeToken && kind != scopeToken || !scope.IsValid():
			return api.Errorf(api.Invalid, "\"reads\" has a token that no read gave")
		case kind == rangeToken:
		case m.readScope != nil && *m.readScope != scope:
			return api.Errorf(api.CrossShard, "the transaction has read %s and %s; it can have only one scope", m.readScope, scope)
		case m.readScope != nil && m.SchemaVersion != version:
			return api.Errorf(api.Conflict, "the schema changed while the transaction read; run it again")
		default:
			m.readScope, m.SchemaVersion = &scope, version
		}
	}
	if len(m.Reads) > 0 && m.readScope == nil {
		return api.Errorf(api.Invalid, "\"reads\" lacks some of the tokens that the reads gave")
	}
	return nil
}
