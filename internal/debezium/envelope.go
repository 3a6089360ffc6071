// Package debezium writes a row's change as Debezium's relational connectors do
// through Kafka Connect's JSON converter. Apply uses it, so its output for a given
// change never varies.
package debezium

import (
	"strconv"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

// Envelope makes one table's records.
type Envelope struct {
	table string
	// shardField is empty unless the key has it beside _id.
	shardField string
	// connect is nil for records without a schema.
	connect *connectSchema
}

// New returns the envelope of a table that has Debezium set.
func New(name string, table schema.Table) *Envelope {
	e := &Envelope{table: name}
	if table.ShardBy != document.ID {
		e.shardField = table.ShardBy
	}
	if table.Debezium.Schema {
		e.connect = newConnectSchema(name, table, e.shardField)
	}
	return e
}

// Change is a row's part in a commit.
type Change struct {
	// Op is c, u, d or r.
	Op string
	// Before and After are documents as users see them, or empty.
	Before, After string

	Shard int
	Seq   seq.Seq
	Ts    seq.Timestamp
	// InCommit and InTable count from 1.
	InCommit, InTable int
}

// Key returns a row's record key.
func (e *Envelope) Key(id, doc string) string {
	var key document.Object
	key.Add(document.ID, document.Quote(id))
	if e.shardField != "" {
		key.Add(e.shardField, document.Field(doc, e.shardField).Raw)
	}
	if e.connect == nil {
		return key.String()
	}
	return wrap(e.connect.key, project(key.String(), e.connect.keyColumns))
}

// Value returns the envelope.
func (e *Envelope) Value(c *Change) string {
	millis := strconv.FormatInt(c.Ts.Time().UnixMilli(), 10)
	var source, transaction, value document.Object
	source.Add("connector", `"seqstream"`)
	source.Add("name", `"seqstream"`)
	source.Add("ts_ms", millis)
	source.Add("snapshot", `"`+strconv.FormatBool(c.Op == "r")+`"`)
	source.Add("db", `"seqstream"`)
	source.Add("table", document.Quote(e.table))
	source.Add("shard", strconv.Itoa(c.Shard))
	source.Add("commitSeq", strconv.FormatInt(int64(c.Seq), 10))
	source.Add("commitTs", document.Stamp(c.Ts))
	transaction.Add("id", `"`+strconv.Itoa(c.Shard)+":"+strconv.FormatInt(int64(c.Seq), 10)+`"`)
	transaction.Add("total_order", strconv.Itoa(c.InCommit))
	transaction.Add("data_collection_order", strconv.Itoa(c.InTable))
	value.Add("before", e.image(c.Before))
	value.Add("after", e.image(c.After))
	value.Add("source", source.String())
	value.Add("transaction", transaction.String())
	value.Add("op", `"`+c.Op+`"`)
	value.Add("ts_ms", millis)
	if e.connect == nil {
		return value.String()
	}
	return wrap(e.connect.value, value.String())
}

func (e *Envelope) image(doc string) string {
	switch {
	case doc == "":
		return "null"
	case e.connect == nil:
		return doc
	}
	return project(doc, e.connect.columns)
}

func wrap(schema, payload string) string {
	return `{"schema":` + schema + `,"payload":` + payload + `}`
}
