package schema_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"example.com/seqstream/schema"
)

const everyType = `
tables:
  things:
    fields:
      owner: string
      count: int64?
      price: number?
      live: bool?
      nothing: {optional: null}
      blob: bytes?
      at: {optional: {union: [commitTs, {literal: never}]}}
      extra: any?
      tags: {optional: {array: {object: {name: string, weight: {union: [{literal: 1.5}, {literal: true}]}}}}}
    shardBy: owner
    commitOrdered: true
    softDelete: true
  loose:
events:
  thing-events: {}
`

func mustParse(t *testing.T, text string) schema.Schema {
	t.Helper()
	s, err := schema.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFileJSONAndGoGiveTheSameSchema(t *testing.T) {
	want := schema.Schema{
		Tables: map[string]schema.Table{
			"things": {
				Fields: schema.Fields{
					"owner":   schema.String(),
					"count":   schema.Optional(schema.Int64()),
					"price":   schema.Optional(schema.Number()),
					"live":    schema.Optional(schema.Bool()),
					"nothing": schema.Optional(schema.Null()),
					"blob":    schema.Optional(schema.Bytes()),
					"at":      schema.Optional(schema.Union(schema.CommitTs(), schema.Literal("never"))),
					"extra":   schema.Optional(schema.Any()),
					"tags": schema.Optional(schema.Array(schema.Object(schema.Fields{
						"name":   schema.String(),
						"weight": schema.Union(schema.Literal(1.5), schema.Literal(true)),
					}))),
				},
				ShardBy: "owner", CommitOrdered: true, SoftDelete: true,
			},
			"loose": {},
		},
		Events: map[string]schema.Event{"thing-events": {}},
	}
	asJSON, err := json.MarshalIndent(want, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"YAML":              everyType,
		"YAML from Windows": "\ufeff" + strings.ReplaceAll(everyType, "\n", "\r\n"),
		"JSON":              string(asJSON),
		"JSON from Windows": "\ufeff" + strings.ReplaceAll(string(asJSON), "\n", "\r\n"),
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %v", name, got)
		}
	}
}

func TestOptionalShorthandInsideBraces(t *testing.T) {
	got := mustParse(t, "tables: {a: {fields: {x: string?, y: {array: int64?}}}}").Tables["a"].Fields
	if want := (schema.Fields{"x": schema.Optional(schema.String()), "y": schema.Array(schema.Optional(schema.Int64()))}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "the schema is empty",
		"hello":                              "a schema starts with `tables:`",
		"tabels: {}":                         `line 1: tabels: unknown key; did you mean "tables"?`,
		"tables:\n a:\n  comitOrdered: true": `line 3: tables.a.comitOrdered: unknown key; did you mean "commitOrdered"?`,
		"{\"tables\":\n{\"a\":\n{\"global\":1}}}":                                "line 3: tables.a.global: expected true or false",
		"tables:\n a:\n  fields:\n   x: strnig":                                  `line 4: tables.a.fields.x: unknown type "strnig"; did you mean "string"?`,
		"tables:\n a:\n a:":                                                      "line 3: tables.a: given twice",
		"tables:\n a:\n---\ntables:\n b:":                                        "one YAML document",
		"tables: &t {a: *t}":                                                     "nests too deep",
		"tables: {a.b: {}}":                                                      "a name starts with a letter",
		"tables: {a: {global: true, commitOrdered: true}}":                       "cannot be commitOrdered",
		"tables: {a: {commitOrdered: true, global: true}}":                       "cannot be commitOrdered",
		"tables: {a: {global: true, shardBy: _id}}":                              "cannot have shardBy",
		"tables: {a: {shardBy: k, fields: {k: number}}}":                         `field "k" must be string or int64, not number`,
		"tables: {a: {shardBy: usr, fields: {user: string}}}":                    `there is no field "usr"; did you mean "user"?`,
		"tables: {a: {fields: {_commitSeq: int64}}}":                             "the store sets this field",
		"tables: {a: {fields: {x: {union: [string, commitTs]}}}}":                "commitTs cannot share a union",
		"tables: {a: {fields: {x: {literal: 0x10}}}}":                            "plain decimal number",
		"{tables: {a: {}}, events: {a: {}}}":                                     "a table has the same name",
		"retention: 1.5h":                                                        "line 1: retention: expected forever",
		"retention: 0s":                                                          "expected forever",
		"retention: 999999999d":                                                  "expected forever",
		"holdBytes: 1GB":                                                         "expected a size in B, KiB",
		"onOverrun: jump":                                                        "expected fail or reset",
		"{retention: 2d, maxRetention: 1d}":                                      "shorter than the retention, 2d",
		"tables: {a: {debezium: true}}":                                          "need commitOrdered",
		"tables: {a: {commitOrdered: true, debezium: {schema: true}}}":           "needs fields",
		"{maxRetention: 30d, tables: {a: {commitOrdered: true, compact: true}}}": "cannot meet a maxRetention",
		"events: {seqstream.changes: {}}":                                        "reserved",
		"events: {e: {retention: 1}}":                                            "events.e.retention: expected forever, or a time",
	} {
		if _, err := schema.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestValidate(t *testing.T) {
	things := mustParse(t, everyType).Tables["things"]
	for fields, want := range map[string]string{
		`"count":9223372036854775807,"price":1e400,"live":false,"nothing":null,"blob":"aGk=","extra":[{}]`: "",
		`"count":null,"at":"never","tags":[{"name":"a","weight":15e-1},{"name":"b","weight":true}]`:        "",
		`"at":"1798200000123456789"`:  "",
		`"count":9223372036854775808`: `field "count" must be int64, not 9223372036854775808`,
		`"count":1.5`:                 `field "count" must be int64, not 1.5`,
		`"price":"1"`:                 `field "price" must be number, not "1"`,
		`"live":0`:                    `field "live" must be bool, not 0`,
		`"nothing":0`:                 `field "nothing" must be null, not 0`,
		`"blob":"aG\nk="`:             `field "blob" must be bytes, not "aG\nk="`,
		`"blob":"hi!"`:                `field "blob" must be bytes, not "hi!"`,
		`"at":17`:                     `field "at" must be {union: [commitTs, {literal: "never"}]}, not 17`,
		`"at":"017"`:                  `field "at" must be {union: [commitTs, {literal: "never"}]}, not "017"`,
		`"tags":[{"name":"a","weight":true},{"weight":true}]`: `field "tags[1].name" is missing`,
		`"prise":1`: `field "prise" is not in the schema; did you mean "price"?`,
	} {
		got := ""
		if err := things.Validate(`{"owner":"o",` + fields + `}`); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s\n got: %s\nwant: %s", fields, got, want)
		}
	}
}

func ExampleSchema_Advise() {
	s := schema.Schema{Tables: map[string]schema.Table{
		"orders": {CommitOrdered: true},
		"ledger": {CommitOrdered: true, AppendOnly: true},
		"users":  {CommitOrdered: true, SoftDelete: true},
	}}
	previous := schema.Schema{Tables: map[string]schema.Table{"users": {}}}
	for _, warning := range s.Advise(previous) {
		fmt.Println(warning.Table, warning.Code)
	}
	// Output:
	// orders commit_ordered_hard_delete
	// users commit_ordered_existing_rows
}

// A schema that passed and could not be read back would stop every node.
func TestWhatCannotBeStoredIsRefused(t *testing.T) {
	var aliased strings.Builder
	aliased.WriteString("tables:\n  t: &table\n    fields:\n")
	for i := range 1000 {
		fmt.Fprintf(&aliased, "      f%d: {literal: }\n", i)
	}
	for i := range 61 {
		fmt.Fprintf(&aliased, "  t%d: *table\n", i)
	}
	for _, text := range []string{aliased.String(), `{tables: {t: {fields: {x: {literal: !!int "[1]"}}}}}`} {
		if _, err := schema.Parse([]byte(text)); err == nil {
			t.Errorf("%.60q passed", text)
		}
	}
}
