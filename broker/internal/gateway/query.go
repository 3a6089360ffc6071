package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/seq"
	"example.com/seqstream/store"
)

// fanOut is how many shards one query reads at once. Each may send a full page.
const fanOut = 8

// planned is a query whose order is complete, and where it goes.
type planned struct {
	*query.Query
	at place
}

func (r *request) query() (*api.Page, error) {
	in, err := decodeBody[api.Query](r, queryBody)
	if err != nil {
		return nil, err
	}
	p, bad := routed(r, func(c *catalog.Catalog) (planned, *api.Error) { return r.plan(c, in, "") })
	if bad != nil {
		return nil, bad
	}
	read := p.at.shards(r.cluster.Shards())
	out, err := inRoom(r, min(len(read), fanOut)*pageBytes(p.Limit), read, func(room store.Room) (*api.Page, error) { return r.gather(p, read, room) })
	if err != nil {
		return nil, err
	}
	if r.exchange.expect(out.Page); !in.Explain {
		out.Plans = nil
	}
	return out, nil
}

// gather merges the shards' pages. Those that are read at once share the room.
func (r *request) gather(p planned, read []int, room store.Room) (*api.Page, error) {
	var mu sync.Mutex
	var plans []api.Plan
	// outgrown cancels no call, which would cost its connection to the peer.
	var outgrown error
	page, req := query.NewPage(&p.Spec), p.request()
	req.Room = room / store.Room(min(len(read), fanOut))
	shards, ctx := errgroup.WithContext(r.Context())
	shards.SetLimit(fanOut)
	for _, shard := range read {
		shards.Go(func() error {
			result, err := r.cluster.Query(ctx, shard, req)
			mu.Lock()
			defer mu.Unlock()
			if outgrown != nil || store.IsOutOfRoom(err) {
				outgrown = cmp.Or(outgrown, err)
				return nil
			}
			page.Merge(result.Hits, result.More)
			result.Plan.Shard = shard
			plans, outgrown = append(plans, result.Plan), room.Check(page.Held)
			return err
		})
	}
	if err := shards.Wait(); err != nil || outgrown != nil {
		return nil, cmp.Or(err, outgrown)
	}
	out := p.page(page.Hits())
	out.Plans = slices.SortedFunc(slices.Values(plans), func(a, b api.Plan) int { return a.Shard - b.Shard })
	return out, nil
}

func (p planned) request() store.QueryRequest {
	return store.QueryRequest{Table: p.at.table, Spec: p.Spec}
}

// scope is what a cursor belongs to, beside the query itself.
func (p planned) scope() string { return fmt.Sprint(p.at.table.ID, " ", p.at.shard) }

func (p planned) page(hits []query.Hit, more bool) *api.Page {
	out := &api.Page{Page: make([]jsontext.Value, len(hits))}
	for i, hit := range hits {
		out.Page[i] = hit.Doc
	}
	if more {
		out.Next = new(p.Cursor(p.scope(), hits[len(hits)-1].Position))
	}
	return out
}

func (r *request) plan(c *catalog.Catalog, in *api.Query, stamp string) (p planned, bad *api.Error) {
	shard := anyShard
	if in.Shard != nil {
		if shard = *in.Shard; shard < 0 || shard >= r.cluster.Shards() {
			return p, api.Errorf(api.Invalid, "shard must be from 0 to %d, not %d", r.cluster.Shards()-1, shard)
		}
	}
	if p.at, bad = r.locateIn(c, in.Table, in.ShardKey, "", shard); bad != nil {
		return p, bad
	}
	table, _ := c.Table(in.Table)
	if bad = r.planOn(table, in, stamp, &p); bad != nil {
		return p, api.Errorf(bad.Code, "table %q: %s", in.Table, bad.Message)
	}
	return p, nil
}

func (r *request) planOn(table *catalog.Table, in *api.Query, stamp string, p *planned) *api.Error {
	spec, bad := specOf(in)
	if bad != nil {
		return bad
	}
	spec.ShardKey, spec.Stamp = p.at.key, stamp
	q, bad := query.New(table.Table, spec)
	if bad != nil {
		return bad
	}
	if key := q.ImpliedKey(); p.at.shard == anyShard && key != "" {
		p.at.key, p.at.shard = key, seq.ShardOf(key, r.cluster.Shards())
	}
	const scopes = "give shardKey, or run it on each shard"
	switch field := q.Timestamp(); {
	case p.at.shard == anyShard && q.UsesCommitSeq():
		return api.Errorf(api.ShardRequired, "each shard has its own _commitSeq, so a cursor across shards would skip rows; "+scopes)
	case p.at.shard == anyShard && field != "" && !in.AcrossShards:
		return api.Errorf(api.ShardRequired, "field %q is a commitTs, which orders only one shard's commits, so a cursor across shards would skip rows; %s, "+
			"or say acrossShards: true if this is no cursor", field, scopes)
	}
	spec.ShardKey, spec.IncludeDeleted = p.at.key, in.IncludeDeleted || q.UsesCommitSeq()
	if p.Query, bad = query.New(table.Table, spec); bad != nil {
		return bad
	}
	if in.Cursor != "" {
		p.Query, bad = p.Resume(p.scope(), in.Cursor)
		return bad
	}
	p.Complete(table.Searchable())
	return nil
}

func specOf(in *api.Query) (spec query.Spec, bad *api.Error) {
	if spec.Limit = limits.DefaultPage; in.Limit != nil {
		spec.Limit = *in.Limit
	}
	if spec.Limit < 1 || spec.Limit > limits.PageRows {
		return spec, api.Errorf(api.Invalid, "limit must be from 1 to %d, not %d", limits.PageRows, spec.Limit)
	}
	if spec.Where, bad = value("where", in.Where); bad != nil {
		return spec, bad
	}
	orderBy, bad := value("orderBy", in.OrderBy)
	if bad != nil || orderBy == "" || orderBy == "null" {
		return spec, bad
	}
	malformed := api.Errorf(api.Invalid, `orderBy is a list of up to %d like {"field": "asc"} or {"field": "desc"}, not %s`, limits.IndexFields, document.Describe(orderBy))
	if !gjson.Parse(orderBy).IsArray() {
		return spec, malformed
	}
	for _, item := range document.Members(orderBy) {
		if !item.IsObject() {
			return spec, malformed
		}
		for field, direction := range document.Members(item.Raw) {
			if direction.Str != "asc" && direction.Str != "desc" || len(spec.Order) == limits.IndexFields {
				return spec, malformed
			}
			spec.Order = append(spec.Order, query.Term{Field: field, Descending: direction.Str == "desc"})
		}
	}
	return spec, nil
}
