package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
)

// Query asks for a page of a table's rows. The zero value asks for the first
// hundred, of all shards.
type Query struct {
	// ShardKey or Shard confines the query. With neither, a query of a sharded
	// table goes to every shard, and its page is no snapshot.
	ShardKey string
	Shard    *int

	Where Where
	// OrderBy may be empty. Rows then come in the order of the index that is used.
	OrderBy []Order
	// Limit is the most rows in a page. The default is 100.
	Limit int
	// Cursor is the Next of the page before, from the same query.
	Cursor string

	// IncludeDeleted also finds soft-deleted rows, as does any use of _commitSeq.
	IncludeDeleted bool
	// AcrossShards lets a query of every shard filter or sort on a commitTs field.
	// A cursor made from such a field skips rows.
	AcrossShards bool
}

// Order is one step of a sort. Nulls come first in ascending order.
type Order struct {
	Field      string
	Descending bool
}

// Asc sorts by a field, lowest first.
func Asc(field string) Order { return Order{Field: field} }

// Desc sorts by a field, highest first.
func Desc(field string) Order { return Order{Field: field, Descending: true} }

// Page is part of a query's result.
type Page[T any] struct {
	Rows []Row[T]
	// Next is the Cursor of the following page, or empty after the last.
	Next string
}

// Query returns one page. Without an index that suits it, it scans, and past a
// limit fails with [ErrTooLarge] and names the index to add.
func (t Table[T]) Query(ctx context.Context, from Reader, q Query) (Page[T], error) {
	page, err := q.send(ctx, from, string(t), false)
	if err != nil {
		return Page[T]{}, err
	}
	var out Page[T]
	if page.Next != nil {
		out.Next = *page.Next
	}
	out.Rows, err = decodeRows(t, page.Page)
	return out, err
}

// All yields the rows of every page. An error is the last thing that it yields.
func (t Table[T]) All(ctx context.Context, from Reader, q Query) iter.Seq2[Row[T], error] {
	return func(yield func(Row[T], error) bool) {
		for q, more := q, true; more; {
			page, err := t.Query(ctx, from, q)
			if err != nil {
				yield(Row[T]{}, err)
				return
			}
			for _, row := range page.Rows {
				if !yield(row, nil) {
					return
				}
			}
			q.Cursor, more = page.Next, page.Next != ""
		}
	}
}

// Plan says how one shard ran a query.
type Plan struct {
	Shard int `json:"shard"`
	// Index is a declared one, _commitSeq, or _id for the rows themselves.
	Index  string `json:"index"`
	Ranges int    `json:"ranges"`
	// Scan says that no index narrowed the rows, and Sort that none had their order.
	Scan     bool `json:"scan"`
	Sort     bool `json:"sort"`
	RowsRead int  `json:"rowsRead"`
	// SuggestedIndex gives the fields of one that would spare a scan or a sort.
	SuggestedIndex []string `json:"suggestedIndex,omitzero"`
}

// Explain runs the query, and returns each shard's plan in place of the rows.
func (t Table[T]) Explain(ctx context.Context, c *Client, q Query) ([]Plan, error) {
	page, err := q.send(ctx, c, string(t), true)
	plans := make([]Plan, len(page.Plans))
	for i, plan := range page.Plans {
		plans[i] = Plan(plan)
	}
	return plans, err
}

func (q Query) send(ctx context.Context, from Reader, table string, explain bool) (api.Page, error) {
	wire := api.Query{
		Table: table, ShardKey: q.ShardKey, Shard: q.Shard, Cursor: q.Cursor,
		IncludeDeleted: q.IncludeDeleted, AcrossShards: q.AcrossShards, Explain: explain,
	}
	if q.Limit != 0 {
		wire.Limit = &q.Limit
	}
	if q.Where.text != "" {
		wire.Where = jsontext.Value(q.Where.text)
	}
	orderBy := make([]map[string]string, len(q.OrderBy))
	for i, order := range q.OrderBy {
		orderBy[i] = map[string]string{order.Field: map[bool]string{false: "asc", true: "desc"}[order.Descending]}
	}
	var err error
	if wire.OrderBy, err = json.Marshal(orderBy); err != nil || q.Where.err != nil {
		return api.Page{}, errorf(ErrInvalid, "query of table %q: %w", table, cmp.Or(err, q.Where.err))
	}
	return from.query(ctx, &wire)
}

func (c *Client) query(ctx context.Context, q *api.Query) (api.Page, error) {
	shard := c.router.shardOf(q.Table, q.ShardKey, "", "")
	if q.Shard != nil {
		shard = *q.Shard
	}
	return ask[api.Page](ctx, c, "/v1/query", shard, q)
}

// ask posts a request that only reads.
func ask[Reply, Request any](ctx context.Context, c *Client, path string, shard int, in *Request) (reply Reply, _ error) {
	body, err := json.Marshal(in)
	if err != nil {
		return reply, errorf(ErrInvalid, "%w", err)
	}
	return send[Reply](ctx, c, request{method: http.MethodPost, path: path, body: body, shard: shard})
}
