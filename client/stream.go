package client

// Package consumer builds on these. Most programs need only that.

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/seq"
)

// SnapshotOptions ask for a page of one shard's rows, in the order of shard key and _id.
type SnapshotOptions struct {
	Shard int
	// After is the Next of the page before, or empty for the first.
	After string
	// Limit is the most rows in a page. The default is 100.
	Limit int
}

// SnapshotPage is a page of live rows, exactly as they were after one commit.
type SnapshotPage[T any] struct {
	Rows      []Row[T]
	CommitSeq seq.Seq
	// Next is empty after the last page.
	Next string
}

// Snapshot returns a page of a commitOrdered table. Each page is as of its own
// commit, so it blocks no writer.
func (t Table[T]) Snapshot(ctx context.Context, c *Client, options SnapshotOptions) (SnapshotPage[T], error) {
	query := url.Values{"shard": {strconv.Itoa(options.Shard)}, "after": {options.After}}
	if options.Limit != 0 {
		query.Set("limit", strconv.Itoa(options.Limit))
	}
	page, err := send[api.Snapshot](ctx, c, request{method: http.MethodGet, path: t.path("snapshot", query), shard: options.Shard})
	if err != nil {
		return SnapshotPage[T]{}, err
	}
	out := SnapshotPage[T]{CommitSeq: page.CommitSeq}
	if page.Next != nil {
		out.Next = *page.Next
	}
	out.Rows, err = decodeRows(t, page.Rows)
	return out, err
}

func (t Table[T]) path(route string, query url.Values) string {
	return "/v1/tables/" + segment(string(t)) + "/" + route + "?" + query.Encode()
}

// Decode reads a document as a topic or the HTTP API gives it.
func (t Table[T]) Decode(doc []byte) (Row[T], error) { return decodeRow(t, doc) }

// RepublishOptions qualify [Client.Republish].
type RepublishOptions struct {
	// Missing leaves out the rows that have a _commitSeq.
	Missing bool
	// Progress, if set, hears how many rows are done.
	Progress func(rows int)
}

// Republish writes a table's live rows again, unchanged, in small commits. Each
// gets a new _commitSeq and a record with the op "read". It returns how many there
// were. After a failover, some may be published twice.
func (c *Client) Republish(ctx context.Context, table string, options RepublishOptions) (rows int, _ error) {
	applied, err := c.Schema(ctx)
	if err != nil {
		return 0, err
	}
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return 0, err
	}
	if applied.Schema.Tables[table].ShardBy == "" {
		cluster.Shards = cluster.Shards[:1]
	}
	for shard := range cluster.Shards {
		for after := new(""); after != nil; {
			query := url.Values{"shard": {strconv.Itoa(shard)}, "after": {*after}, "missing": {strconv.FormatBool(options.Missing)}}
			done, err := send[api.Republished](ctx, c, request{method: http.MethodPost, path: Table[Fields](table).path("republish", query), shard: shard, writes: true})
			if err != nil {
				return rows, err
			}
			if rows, after = rows+done.Rows, done.Next; options.Progress != nil {
				options.Progress(rows)
			}
		}
	}
	return rows, nil
}

// Watermark is a shard's promise: each commit after Seq has a timestamp above Ts.
type Watermark struct {
	Seq seq.Seq
	Ts  seq.Timestamp
}

// Watermark returns a promise that holds through leader changes, whatever the clocks
// do. With an atLeast of 0 it is as of now. Otherwise it reaches atLeast, unless
// that is over a second ahead of the clocks, and no shard has come so far.
func (c *Client) Watermark(ctx context.Context, shard int, atLeast seq.Timestamp) (Watermark, error) {
	path := fmt.Sprintf("/v1/watermark?shard=%d&atLeast=%d", shard, int64(atLeast))
	w, err := send[api.Watermark](ctx, c, request{method: http.MethodGet, path: path, shard: shard})
	return Watermark{w.CommitSeq, w.CommitTs}, err
}

// Hold says how close a consumer group is to losing records of a change topic.
type Hold struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is -1 if the group has yet to commit one.
	Offset int64 `json:"offset"`
	// Lag counts the offsets from there to the end, less any that a restore passed over.
	Lag int64 `json:"lag"`
	// State is "clear"; "holding", once records are kept only for groups;
	// "lapsed", once the group has been empty for too long; or "overrun".
	State string `json:"state"`
	// HeldBytes is what is past the retention and unread, and LimitBytes its bound.
	HeldBytes  int64 `json:"heldBytes"`
	LimitBytes int64 `json:"limitBytes"`
	// LostInMillis is nil if time alone will not take the group's next record.
	LostInMillis *int64 `json:"lostInMs"`
}

// Holds returns those of one group or, if it is empty, of all.
func (c *Client) Holds(ctx context.Context, group string) ([]Hold, error) {
	listed, err := send[api.Holds](ctx, c, request{method: http.MethodGet, path: "/v1/holds?group=" + url.QueryEscape(group), shard: anyShard})
	holds := make([]Hold, len(listed.Holds))
	for i, h := range listed.Holds {
		holds[i] = Hold(h)
	}
	return holds, err
}
