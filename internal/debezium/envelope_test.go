package debezium

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/schema"
)

// wrapped returns the envelope of a table with a Connect schema and these settings.
func wrapped(t *testing.T, settings string) *Envelope {
	t.Helper()
	parsed := testkit.Must(schema.Parse([]byte(`tables: {my-orders: {commitOrdered: true, debezium: {schema: true}, ` + settings + `}}`)))(t)
	return New("my-orders", parsed.Tables["my-orders"])
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is\n%s\nand not\n%s", what, got, want)
	}
}

var update = Change{
	Op: "u", Before: `{"_id":"o1","_creationTime":1798200000000.250,"k":7,"n":0.10}`, After: `{"_id":"o1","_creationTime":1798200000000.250,"_commitSeq":14,"k":7}`,
	Shard: 2, Seq: 14, Ts: 1798200000123456789, InCommit: 3, InTable: 1,
}

const afterTheImages = `"source":{"connector":"seqstream","name":"seqstream","ts_ms":1798200000123,"snapshot":"false","db":"seqstream","table":"my-orders",` +
	`"shard":2,"commitSeq":14,"commitTs":"1798200000123456789"},"transaction":{"id":"2:14","total_order":3,"data_collection_order":1},"op":"u","ts_ms":1798200000123}`

func TestRecordWithoutASchema(t *testing.T) {
	for shardBy, key := range map[string]string{"": `{"_id":"o1"}`, "_id": `{"_id":"o1"}`, "k": `{"_id":"o1","k":7}`} {
		e := New("my-orders", schema.Table{ShardBy: shardBy, Debezium: new(schema.Debezium)})
		wantText(t, "the key", e.Key("o1", update.After), key)
		wantText(t, "the value", e.Value(&update), `{"before":`+update.Before+`,"after":`+update.After+`,`+afterTheImages)
	}
}

func TestRecordWithASchema(t *testing.T) {
	const (
		id, k = `{"type":"string","optional":false,"field":"_id"}`, `{"type":"int64","optional":false,"field":"k"}`
		row   = `{"type":"struct","fields":[` + id + `,{"type":"double","optional":true,"field":"_creationTime"},{"type":"int64","optional":true,"field":"_commitSeq"},` +
			k + `,{"type":"string","optional":true,"field":"n"}],"optional":true,"name":"seqstream.my_orders.Value"`
	)
	required := strings.NewReplacer("<", `{"type":"`, " ", `","optional":false,"field":"`, ">", `"}`).Replace
	e := wrapped(t, `shardBy: k, fields: {n: "number?", k: int64}`)
	wantText(t, "the key", e.Key("o1", update.After),
		`{"schema":{"type":"struct","fields":[`+id+`,`+k+`],"optional":false,"name":"seqstream.my_orders.Key"},"payload":{"_id":"o1","k":7}}`)
	wantText(t, "the value", e.Value(&update), `{"schema":{"type":"struct","fields":[`+row+`,"field":"before"},`+row+`,"field":"after"},`+required(
		`{"type":"struct","fields":[<string connector>,<string name>,<int64 ts_ms>,<string snapshot>,<string db>,<string table>,<int32 shard>,<int64 commitSeq>,<string commitTs>],`+
			`"optional":false,"name":"seqstream.Source","field":"source"},`+
			`{"type":"struct","fields":[<string id>,<int64 total_order>,<int64 data_collection_order>],"optional":true,"name":"event.block","version":1,"field":"transaction"},`+
			`<string op>,<int64 ts_ms>],"optional":false,"name":"seqstream.my_orders.Envelope","version":1},`)+
		`"payload":{"before":{"_id":"o1","_creationTime":1798200000000.250,"_commitSeq":null,"k":7,"n":"0.10"},`+
		`"after":{"_id":"o1","_creationTime":1798200000000.250,"_commitSeq":14,"k":7,"n":null},`+afterTheImages+`}`)
}

// lastColumn gives the Connect type and the value of the last column of an inserted row.
func lastColumn(e *Envelope, field, value string) string {
	record := e.Value(&Change{Op: "c", After: `{"_id":"a",` + document.Quote(field) + `:` + value + `}`})
	declared := gjson.Get(record, "schema.fields.1.fields.@reverse.0")
	connect := declared.Get("type").Str
	if name := declared.Get("name"); name.Exists() {
		connect += "/" + name.Str
	}
	return connect + " " + document.Field(gjson.Get(record, "payload.after").Raw, declared.Get("field").Str).Raw
}

const asJSON = "string/io.debezium.data.Json "

func TestTypeMapping(t *testing.T) {
	for _, c := range [][3]string{
		{`string`, `"a\"é"`, `string "a\"é"`},
		{`int64`, `9007199254740993`, `int64 9007199254740993`},
		{`int64`, `-9223372036854775808`, `int64 -9223372036854775808`},
		{`number`, `12345678901234567890.1234567890`, `string "12345678901234567890.1234567890"`},
		{`number`, `1e400`, `string "1e400"`},
		{`bool`, `false`, `boolean false`},
		{`"null"`, `null`, asJSON + `null`},
		{`bytes`, `"AP8Q"`, `bytes "AP8Q"`},
		{`bytes`, `"AP\r\n8Q"`, `bytes "AP8Q"`},
		{`bytes`, `""`, `bytes ""`},
		{`commitTs`, `"1798200000123456789"`, `int64 1798200000123456789`},
		{`any`, `"null"`, asJSON + `"\"null\""`},
		{`any`, `null`, asJSON + `null`},
		{`{array: int64}`, `[9007199254740993]`, asJSON + `"[9007199254740993]"`},
		{`{object: {a: number}}`, `{"a":0.10}`, asJSON + `"{\"a\":0.10}"`},
		{`{union: [string, int64]}`, `7`, asJSON + `"7"`},
		{`{union: [string, int64]}`, `"7"`, asJSON + `"\"7\""`},
		{`{union: [commitTs, {literal: never}]}`, `"never"`, asJSON + `"\"never\""`},
		{`{union: [{literal: a}, {literal: b}]}`, `"b"`, `string "b"`},
		{`{union: [{literal: a}, "null", string]}`, `"b"`, `string "b"`},
		{`{union: [int64, "null"]}`, `7`, `int64 7`},
		{`{literal: 1.5}`, `1.50`, `string "1.50"`},
		{`{literal: true}`, `true`, `boolean true`},
		{`"int64?"`, `null`, `int64 null`},
		{`{optional: {array: bool}}`, `[]`, asJSON + `"[]"`},
	} {
		wantText(t, c[1]+" as "+c[0], lastColumn(wrapped(t, "fields: {v: "+c[0]+"}"), "v", c[1]), c[2])
	}
}

// A forced change of schema leaves such values. Connect would read some as zero and stop at others.
func TestValueOfAnotherTypeIsNull(t *testing.T) {
	for declared, values := range map[string][]string{
		"string":   {`7`, `true`, `{}`},
		"int64":    {`1.5`, `1e3`, `9223372036854775808`, `"seven"`, `"007"`, `""`, `[7]`},
		"commitTs": {`"yesterday"`, `false`},
		"number":   {`"seven"`, `true`, `[7]`},
		"bool":     {`"true"`, `1`},
		"bytes":    {`"not base64"`, `1234`},
	} {
		for _, value := range values {
			_, got, _ := strings.Cut(lastColumn(wrapped(t, "fields: {v: "+declared+"}"), "v", value), " ")
			wantText(t, value+" as "+declared, got, "null")
		}
	}
}

// The shard field is required, and tells rows apart.
func TestShardKeyOfAnotherTypeIsKept(t *testing.T) {
	for _, c := range [][3]string{
		{"string", `7`, `string "7"`},
		{"int64", `"7"`, `int64 7`},
		{"int64", `"007"`, `string "007"`},
		{"int64", `"east"`, `string "east"`},
	} {
		e := wrapped(t, "shardBy: k, fields: {k: "+c[0]+"}")
		wantText(t, c[1]+" as "+c[0], lastColumn(e, "k", c[1]), c[2])
		key := gjson.Parse(e.Key("a", `{"k":`+c[1]+`}`))
		wantText(t, c[1]+" as a key of "+c[0], key.Get("schema.fields.1.type").Str+" "+key.Get("payload.k").Raw, c[2])
	}
}

func TestUndeclaredFieldIsLeftOut(t *testing.T) {
	record := wrapped(t, "fields: {v: bool}").Value(&Change{Op: "d", Before: `{"_id":"a","dropped":1}`})
	wantText(t, "the images", gjson.Get(record, "payload.[before,after]").Raw, `[{"_id":"a","_creationTime":null,"_commitSeq":null,"v":null},null]`)
}

func TestOddFieldNames(t *testing.T) {
	for _, field := range []string{"a.b", ".", `a\`, `a\.b`, `"quoted"`, "two words", "tab\t", "né🙂", "*", "#", "@this", "0", "a|b"} {
		name := document.Quote(field)
		for _, shardBy := range []string{"", "shardBy: " + name + ", "} {
			wantText(t, shardBy+name, lastColumn(wrapped(t, shardBy+"fields: {"+name+": int64}"), field, "7"), "int64 7")
		}
		key := wrapped(t, "shardBy: "+name+", fields: {"+name+": string}").Key("a", `{`+name+`:"x"}`)
		wantText(t, "the key", gjson.Get(key, "[schema.fields.1.field,payload]").Raw, `[`+name+`,{"_id":"a",`+name+`:"x"}]`)
	}
}
