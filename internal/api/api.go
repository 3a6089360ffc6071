// Package api holds the JSON bodies and error codes of the HTTP API, for the
// node and the client alike. docs/openapi.yaml describes them.
package api

import (
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

// Mutation is a list of ops that commit together.
type Mutation struct {
	ShardKey       string         `json:"shardKey,omitzero"`
	IdempotencyKey string         `json:"idempotencyKey,omitzero"`
	Session        Session        `json:"session,omitzero"`
	Ops            Ops            `json:"ops"`
	Return         jsontext.Value `json:"return,omitzero"`
	// Reads holds the tokens of a transaction's reads. With it, Ops may be empty.
	Reads Tokens `json:"reads,omitzero"`
}

// Session makes a retry safe without storing a key for every mutation. A
// session has one mutation outstanding, and a shard remembers only the latest.
type Session struct {
	ID  string `json:"id"`
	Seq uint64 `json:"seq"`
}

// Op is one step of a mutation.
type Op struct {
	Op    string         `json:"op"`
	Table string         `json:"table,omitzero"`
	ID    *string        `json:"id,omitzero"`
	Doc   jsontext.Value `json:"doc,omitzero"`

	If           jsontext.Value `json:"if,omitzero"`
	Inc          jsontext.Value `json:"inc,omitzero"`
	Unset        Fields         `json:"unset,omitzero"`
	CreationTime float64        `json:"creationTime,omitzero"`

	Topic   string         `json:"topic,omitzero"`
	Key     *string        `json:"key,omitzero"`
	Value   jsontext.Value `json:"value,omitzero"`
	Headers Headers        `json:"headers,omitzero"`
}

// Commit is the reply to a mutation.
type Commit struct {
	Shard     int            `json:"shard"`
	CommitSeq *seq.Seq       `json:"commitSeq"`
	CommitTs  seq.Timestamp  `json:"commitTs"`
	IDs       []*string      `json:"ids"`
	Return    jsontext.Value `json:"return,omitzero"`
	// Replayed marks the remembered outcome of an earlier attempt.
	Replayed bool `json:"replayed,omitzero"`
}

// Batch is several mutations, each committed on its own. They stay undecoded
// so that a malformed one fails alone.
type Batch struct {
	Mutations Mutations `json:"mutations"`
}

// BatchReply has one Result for each mutation of a Batch.
type BatchReply struct {
	Results []Result `json:"results"`
}

// Result is a commit or an error.
type Result struct {
	*Commit
	Error *Error `json:"error,omitzero"`
}

// Changes is a page of a table's rows in commit order.
type Changes struct {
	Rows   []jsontext.Value `json:"rows"`
	Cursor seq.Seq          `json:"cursor"`
	More   bool             `json:"more"`
}

// Snapshot is a page of one shard's live rows, as of one commit.
type Snapshot struct {
	Rows      []jsontext.Value `json:"rows"`
	CommitSeq seq.Seq          `json:"commitSeq"`
	// Next is the "after" of the following page, or null after the last.
	Next *string `json:"next"`
}

// Republished is the reply to one step of a republish.
type Republished struct {
	Rows int     `json:"rows"`
	Next *string `json:"next"`
}

// Watermark is a shard's promise: each commit after CommitSeq is later than CommitTs.
type Watermark struct {
	Shard     int           `json:"shard"`
	CommitSeq seq.Seq       `json:"commitSeq"`
	CommitTs  seq.Timestamp `json:"commitTs"`
}

// Holds lists where groups stand in the change topics.
type Holds struct {
	Holds []Hold `json:"holds"`
}

// Hold says how close a group is to losing records of a partition.
type Hold struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is -1 if the group has yet to commit one.
	Offset int64 `json:"offset"`
	// Lag counts the offsets from there to the end, less any that a restore passed over.
	Lag int64 `json:"lag"`
	// State is clear, holding, lapsed or overrun.
	State string `json:"state"`
	// HeldBytes is what is past the retention and unread, and LimitBytes its bound.
	HeldBytes  int64 `json:"heldBytes"`
	LimitBytes int64 `json:"limitBytes"`
	// LostInMillis is null if time alone will not take the group's next record.
	LostInMillis *int64 `json:"lostInMs"`
}

// Schema is the reply to showing or applying a schema.
type Schema struct {
	Version  uint64           `json:"version"`
	Schema   schema.Schema    `json:"schema"`
	Warnings []schema.Warning `json:"warnings"`
	// Change is set while a change is under way.
	Change *Progress `json:"change,omitzero"`
}

// Progress is how far a schema change has come.
type Progress struct {
	Version uint64 `json:"version"`
	// Indexes names those that are being built, as TABLE.INDEX.
	Indexes []string `json:"indexes"`
	// Rows counts those that have been checked and indexed.
	Rows       int64 `json:"rows"`
	ShardsDone int   `json:"shardsDone"`
	Shards     int   `json:"shards"`
}
