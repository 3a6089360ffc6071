package api

import "github.com/go-json-experiment/json/jsontext"

// Query asks for a page of a table's rows.
type Query struct {
	Table    string         `json:"table"`
	ShardKey string         `json:"shardKey,omitzero"`
	Shard    *int           `json:"shard,omitzero"`
	Where    jsontext.Value `json:"where,omitzero"`
	// OrderBy is a list of {field: "asc" or "desc"}.
	OrderBy        jsontext.Value `json:"orderBy,omitzero"`
	Limit          *int           `json:"limit,omitzero"`
	Cursor         string         `json:"cursor,omitzero"`
	IncludeDeleted bool           `json:"includeDeleted,omitzero"`
	AcrossShards   bool           `json:"acrossShards,omitzero"`
	Explain        bool           `json:"explain,omitzero"`
}

// Page is the reply to a Query. Next is null on the last one.
type Page struct {
	Page []jsontext.Value `json:"page"`
	Next *string          `json:"next"`
	// Plans has one for each shard, if the query asked to explain.
	Plans []Plan `json:"explain,omitzero"`
}

// Plan says how a shard ran a query.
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

// DraftRead is a read inside a transaction. It sees the shard as it would be
// after Ops. With neither Get nor Query, it only tries them.
type DraftRead struct {
	// Transaction is random, and the same for all reads of one transaction.
	Transaction string `json:"transaction"`
	ShardKey    string `json:"shardKey,omitzero"`
	// Beside is a table that the transaction has used already. One of another kind
	// is then refused here, and not only at the commit.
	Beside string `json:"beside,omitzero"`
	Ops    Ops    `json:"ops,omitzero"`
	Get    *Get   `json:"get,omitzero"`
	Query  *Query `json:"query,omitzero"`
}

// Get names a row inside a transaction.
type Get struct {
	Table          string `json:"table"`
	ID             string `json:"id"`
	IncludeDeleted bool   `json:"includeDeleted,omitzero"`
}

// DraftReply is the reply to a DraftRead. Its documents are as they would be
// written, with placeholders and $literal.
type DraftReply struct {
	Doc jsontext.Value `json:"doc,omitzero"`
	*Page
	// Refusal depends on the rows just as a result does, so it comes with Reads.
	Refusal *Error `json:"refusal,omitzero"`
	// Reads must go into the transaction's mutation.
	Reads Tokens `json:"reads"`
}
