// Package debezium writes a row's change as Debezium's relational connectors do
// through Kafka Connect's JSON converter. Apply uses it, so its output for a given
// change never varies.
package debezium

import (
	"cmp"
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
	// textKeyed is nil for records without a schema, and numberKeyed also unless
	// the shard field is an int64.
	textKeyed, numberKeyed *connectSchema
}

// New returns the envelope of a table that has Debezium set.
func New(name string, table schema.Table) *Envelope {
	e := &Envelope{table: name}
	if table.ShardBy != document.ID {
		e.shardField = table.ShardBy
	}
	if table.Debezium.Schema {
		e.textKeyed = newConnectSchema(name, table, e.shardField, shardKeyColumn)
		if columnTypeOf(table, e.shardField).connect == int64Column.connect {
			e.numberKeyed = newConnectSchema(name, table, e.shardField, int64Column)
		}
	}
	return e
}

// schemaOf returns the schema of a row's records, or nil. A forced change of schema
// can leave a shard key that is no number in an int64 field. Null there would stop
// Connect, so that row keeps the key that it had.
func (e *Envelope) schemaOf(doc string) *connectSchema {
	if e.numberKeyed != nil && wholeNumber(document.Field(doc, e.shardField)) != "" {
		return e.numberKeyed
	}
	return e.textKeyed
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
	connect := e.schemaOf(doc)
	if connect == nil {
		return key.String()
	}
	return wrap(connect.key, project(key.String(), connect.keyColumns))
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
	connect := e.schemaOf(cmp.Or(c.After, c.Before))
	value.Add("before", image(c.Before, connect))
	value.Add("after", image(c.After, connect))
	value.Add("source", source.String())
	value.Add("transaction", transaction.String())
	value.Add("op", `"`+c.Op+`"`)
	value.Add("ts_ms", millis)
	if connect == nil {
		return value.String()
	}
	return wrap(connect.value, value.String())
}

func image(doc string, connect *connectSchema) string {
	switch {
	case doc == "":
		return "null"
	case connect == nil:
		return doc
	}
	return project(doc, connect.columns)
}

func wrap(schema, payload string) string {
	return `{"schema":` + schema + `,"payload":` + payload + `}`
}
