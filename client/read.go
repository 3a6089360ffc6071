package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/seq"
)

// Row is a document and what the store knows of it.
type Row[T any] struct {
	ID string
	// CreationTime is wall-clock milliseconds. It does not order commits.
	CreationTime float64
	// CommitSeq is the mutation that last wrote the row, in a commitOrdered table.
	CommitSeq seq.Seq
	// DeletedAt is 0 unless the row is soft-deleted.
	DeletedAt seq.Timestamp
	Doc       T
}

func decodeRow[T any](table Table[T], raw jsontext.Value) (row Row[T], err error) {
	for name, value := range document.Members(string(raw)) {
		switch name {
		case document.ID:
			row.ID = strings.Clone(value.Str)
		case document.CreationTime:
			row.CreationTime = value.Num
		case document.CommitSeq:
			row.CommitSeq = seq.Seq(value.Int())
		case document.DeletedAt:
			err = decodeValue([]byte(value.Raw), &row.DeletedAt)
		}
	}
	if err == nil {
		err = decodeValue(raw, &row.Doc)
	}
	if err != nil {
		return row, fmt.Errorf("decode row %q of table %q: %w", row.ID, string(table), err)
	}
	return row, nil
}

func decodeRows[T any](table Table[T], raws []jsontext.Value) (rows []Row[T], err error) {
	rows = make([]Row[T], len(raws))
	for i, raw := range raws {
		if rows[i], err = decodeRow(table, raw); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// segment escapes dots too: a path segment of them would be cleaned away.
func segment(text string) string { return strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }

// Key names a row.
type Key struct {
	// ShardKey is needed where the table is sharded by a field other than _id,
	// except in a transaction, which has its own.
	ShardKey string
	ID       string
	// IncludeDeleted also finds a soft-deleted row.
	IncludeDeleted bool
}

// Reader is something to read through: a [Client], a [Tx] or an [Action].
type Reader interface {
	get(ctx context.Context, table string, key Key) (jsontext.Value, error)
	query(ctx context.Context, q *api.Query) (api.Page, error)
}

// Get returns a row as of every write that was acknowledged before the call, or
// [ErrNotFound].
func (t Table[T]) Get(ctx context.Context, from Reader, key Key) (Row[T], error) {
	if t == "" || key.ID == "" {
		return Row[T]{}, errorf(ErrInvalid, "a get needs a table and an _id")
	}
	raw, err := from.get(ctx, string(t), key)
	if err != nil {
		return Row[T]{}, err
	}
	return decodeRow(t, raw)
}

func (c *Client) get(ctx context.Context, table string, key Key) (jsontext.Value, error) {
	query := url.Values{"shardKey": {key.ShardKey}, "includeDeleted": {strconv.FormatBool(key.IncludeDeleted)}}
	return send[jsontext.Value](ctx, c, request{
		method: http.MethodGet, path: "/v1/tables/" + segment(table) + "/docs/" + segment(key.ID) + "?" + query.Encode(),
		shard: c.router.shardOf(table, key.ShardKey, key.ID, ""),
	})
}

// Feed asks for the changes of one shard, or of one shard key.
type Feed struct {
	// Shard counts only without ShardKey. An unsharded table is on shard 0.
	Shard    int
	ShardKey string
	// After is the Cursor of the last page that was processed, or 0.
	After seq.Seq
	// Limit is exceeded only to hold one commit whole. The default is 100.
	Limit int
	// Wait is how long to wait for a change if there is none, up to a minute.
	Wait time.Duration
}

// Changes is a page of a table's current rows, in the order of their commits.
type Changes[T any] struct {
	// Rows includes soft-deleted ones.
	Rows []Row[T]
	// Cursor lies between two commits, so it is always safe to store.
	Cursor seq.Seq
	// More says that another page is ready.
	More bool
}

// Changes returns the rows of a commitOrdered table that were last written after
// the cursor. Paging by it never skips a row, whatever commits meanwhile.
func (t Table[T]) Changes(ctx context.Context, c *Client, feed Feed) (Changes[T], error) {
	if t == "" {
		return Changes[T]{}, errorf(ErrInvalid, "a feed needs a table")
	}
	query := url.Values{"after": {fmt.Sprint(feed.After)}, "waitMs": {fmt.Sprint(feed.Wait.Milliseconds())}}
	if feed.Limit != 0 {
		query.Set("limit", strconv.Itoa(feed.Limit))
	}
	req := request{method: http.MethodGet, shard: feed.Shard, lasts: feed.Wait}
	if feed.ShardKey == "" {
		query.Set("shard", strconv.Itoa(feed.Shard))
	} else {
		query.Set("shardKey", feed.ShardKey)
		req.shard = c.router.shardOf(string(t), feed.ShardKey, "", "")
	}
	req.path = t.path("changes", query)
	page, err := send[api.Changes](ctx, c, req)
	if err != nil {
		return Changes[T]{}, err
	}
	rows, err := decodeRows(t, page.Rows)
	if err != nil {
		return Changes[T]{}, err
	}
	return Changes[T]{rows, page.Cursor, page.More}, nil
}
