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
	decimalColumn = columnType{connect: "string", convert: decimalText}
	jsonColumn    = columnType{connect: "string", name: "io.debezium.data.Json", convert: jsonText}
	// A shard key is text, whichever way the row spells it.
	shardKeyColumn = columnType{connect: "string", convert: shardKeyText}

	columnTypes = map[string]columnType{
		"string": textColumn, "bool": boolColumn, "int64": int64Column, "commitTs": int64Column, "bytes": bytesColumn, "number": decimalColumn,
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

// wholeNumber also takes a string, as a commit timestamp is, unless the number would be spelt differently.
func wholeNumber(value gjson.Result) string {
	n, err := strconv.ParseInt(cmp.Or(value.Str, value.Raw), 10, 64)
	digits := strconv.FormatInt(n, 10)
	if err != nil || value.Type == gjson.String && value.Str != digits {
		return ""
	}
	return digits
}

// binary encodes again, since Go's decoder skips line breaks that stop Connect's.
func binary(value gjson.Result) string {
	decoded, err := base64.StdEncoding.DecodeString(value.Str)
	if err != nil || value.Type != gjson.String {
		return ""
	}
	return `"` + base64.StdEncoding.EncodeToString(decoded) + `"`
}

func decimalText(value gjson.Result) string {
	if value.Type != gjson.Number {
		return ""
	}
	return `"` + value.Raw + `"`
}

func shardKeyText(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Raw
	}
	return `"` + wholeNumber(value) + `"`
}

func jsonText(value gjson.Result) string {
	if value.Type == gjson.Null {
		return ""
	}
	return document.Quote(value.Raw)
}

func columnTypeOf(table schema.Table, field string) columnType {
	kinds, _ := table.Kinds(document.JoinPath(field))  // an unknown field has none
	if at := slices.Index(kinds, "literal"); at >= 0 { // only a string literal has this kind
		kinds[at] = "string"
	}
	if kinds = slices.Compact(slices.DeleteFunc(kinds, func(kind string) bool { return kind == "null" })); len(kinds) == 1 {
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

func newConnectSchema(name string, table schema.Table, shardField string, shardType columnType) *connectSchema {
	s := &connectSchema{columns: []column{{document.ID, textColumn}, {document.CreationTime, doubleColumn}, {document.CommitSeq, int64Column}}}
	for _, field := range slices.Sorted(maps.Keys(table.Fields)) {
		c := column{field, shardType}
		if field != shardField {
			c.columnType = columnTypeOf(table, field)
		}
		s.columns = append(s.columns, c)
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
