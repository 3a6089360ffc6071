package client

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/schema"
)

// AppliedSchema is a version of the cluster's schema.
type AppliedSchema struct {
	// Version is 0 until a schema has been applied.
	Version  uint64           `json:"version"`
	Schema   schema.Schema    `json:"schema"`
	Warnings []schema.Warning `json:"warnings"`
	// Change is set while the next version is being applied.
	Change *SchemaChange `json:"change,omitzero"`
}

// SchemaChange is how far a change of schema has come.
type SchemaChange struct {
	Version uint64 `json:"version"`
	// Indexes names those that are being built, as TABLE.INDEX.
	Indexes []string `json:"indexes"`
	// Rows counts those that have been checked and indexed.
	Rows       int64 `json:"rows"`
	ShardsDone int   `json:"shardsDone"`
	Shards     int   `json:"shards"`
}

// Schema returns the cluster's schema.
func (c *Client) Schema(ctx context.Context) (AppliedSchema, error) {
	return send[AppliedSchema](ctx, c, request{method: http.MethodGet, path: "/v1/schema", shard: anyShard})
}

// ApplyOptions qualify [Client.ApplySchema].
type ApplyOptions struct {
	// Force allows a change that drops rows or records, or that existing rows do
	// not suit.
	Force bool
	// IfVersion, if set, makes the change fail with [ErrConflict] unless it is
	// the current version.
	IfVersion *uint64
}

// ApplySchema replaces the cluster's schema, and returns once every shard has
// it. Applying the current schema changes nothing.
func (c *Client) ApplySchema(ctx context.Context, s schema.Schema, options ApplyOptions) (AppliedSchema, error) {
	if err := s.Check(); err != nil {
		return AppliedSchema{}, errorf(ErrInvalid, "%v", err)
	}
	body, err := json.Marshal(s)
	if err != nil {
		return AppliedSchema{}, errorf(ErrInvalid, "%v", err)
	}
	path := "/v1/schema?force=" + strconv.FormatBool(options.Force)
	if options.IfVersion != nil {
		path += "&ifVersion=" + strconv.FormatUint(*options.IfVersion, 10)
	}
	applied, err := send[AppliedSchema](ctx, c, request{
		method: http.MethodPut, path: path, body: body,
		shard: anyShard, writes: true, lasts: 24 * time.Hour, // it may have every row to go through
	})
	if err == nil {
		c.router.learnSchema(s)
	}
	return applied, err
}
