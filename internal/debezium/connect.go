package debezium

// Kafka Connect has no exact type for "any decimal", and JDBC sinks take no nested
// values. So such fields travel as text, which keeps every digit.

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/schema"
)

// columnType is a Connect type, and the way to it.
type columnType struct {
	connect, name string
	// convert returns nothing for a value of another type, which a forced change
	// of schema can leave.
	convert func(gjson.Result) string
}

var (
	textColumn    = columnType{connect: "string", convert: only(gjson.String)}
	boolColumn    = columnType{connect: "boolean", convert: only(gjson.True, gjson.False)}
	doubleColumn  = columnType{connect: "double", convert: only(gjson.Number)}
	int64Column   = columnType{connect: "int64", convert: wholeNumber}
	bytesColumn   = columnType{connect: "bytes", convert: binary}
	decimalColumn = columnType{connect: "string", convert: jsonText}
	jsonColumn    = columnType{connect: "string", name: "io.debezium.data.Json", convert: jsonText}

	columnTypes = map[string]columnType{
		"string": textColumn, "literal": textColumn, "bool": boolColumn, "int64": int64Column, "commitTs": int64Column,
		"bytes": bytesColumn, "number": decimalColumn,
	}
)

func only(types ...gjson.Type) func(gjson.Result) string {
	return func(value gjson.Result) string {
		if !slices.Contains(types, value.Type) {
			return ""
		}
		return value.Raw
	}
}

func wholeNumber(value gjson.Result) string {
	n, err := strconv.ParseInt(strings.Trim(value.Raw, `"`), 10, 64)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func binary(value gjson.Result) string {
	if _, err := base64.StdEncoding.DecodeString(value.Str); err != nil {
		return ""
	}
	return only(gjson.String)(value)
}

func jsonText(value gjson.Result) string {
	if value.Type == gjson.Null {
		return ""
	}
	return document.Quote(value.Raw)
}

func columnTypeOf(table schema.Table, field string) columnType {
	kinds, _ := table.Kinds(document.JoinPath(field)) // the field is declared
	if kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind == "null" }); len(kinds) == 1 {
		if plain, ok := columnTypes[kinds[0]]; ok {
			return plain
		}
	}
	return jsonColumn
}

type column struct {
	field string
	columnType
}

// declare writes a field of a Connect struct.
func (c column) declare(optional bool) string {
	declared := `{"type":"` + c.connect + `","optional":` + strconv.FormatBool(optional)
	if c.name != "" {
		declared += `,"name":"` + c.name + `","version":1`
	}
	return declared + `,"field":` + document.Quote(c.field) + `}`
}

func declare(field, connect string) string {
	return column{field, columnType{connect: connect}}.declare(false)
}

// structOf leaves the object open, for the name of a field that has this type.
func structOf(name string, optional bool, fields ...string) string {
	return `{"type":"struct","fields":[` + strings.Join(fields, ",") + `],"optional":` + strconv.FormatBool(optional) + `,"name":"` + name + `"`
}

type connectSchema struct {
	key, value          string
	keyColumns, columns []column
}

func newConnectSchema(name string, table schema.Table, shardField string) *connectSchema {
	s := &connectSchema{columns: []column{{document.ID, textColumn}, {document.CreationTime, doubleColumn}, {document.CommitSeq, int64Column}}}
	for _, field := range slices.Sorted(maps.Keys(table.Fields)) {
		s.columns = append(s.columns, column{field, columnTypeOf(table, field)})
	}
	var key, row []string
	for _, c := range s.columns {
		// Any other column is null in the before-image of a purge.
		inKey := c.field == document.ID || c.field == shardField
		if row = append(row, c.declare(!inKey)); inKey {
			key, s.keyColumns = append(key, c.declare(false)), append(s.keyColumns, c)
		}
	}
	prefix := "seqstream." + strings.ReplaceAll(name, "-", "_") // a name must also suit Avro
	image := structOf(prefix+".Value", true, row...)
	s.key = structOf(prefix+".Key", false, key...) + `}`
	s.value = structOf(prefix+".Envelope", false,
		image+`,"field":"before"}`,
		image+`,"field":"after"}`,
		structOf("seqstream.Source", false,
			declare("connector", "string"), declare("name", "string"), declare("ts_ms", "int64"), declare("snapshot", "string"), declare("db", "string"),
			declare("table", "string"), declare("shard", "int32"), declare("commitSeq", "int64"), declare("commitTs", "string"),
		)+`,"field":"source"}`,
		structOf("event.block", true,
			declare("id", "string"), declare("total_order", "int64"), declare("data_collection_order", "int64"),
		)+`,"version":1,"field":"transaction"}`,
		declare("op", "string"),
		declare("ts_ms", "int64"),
	) + `,"version":1}`
	return s
}

// project gives a document exactly these columns.
func project(doc string, columns []column) string {
	values := maps.Collect(document.Members(doc))
	var out document.Object
	for _, c := range columns {
		out.Add(c.field, cmp.Or(c.convert(values[c.field]), "null"))
	}
	return out.String()
}
