package schema

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/testkit"
)

// FuzzSchema also takes a document, to validate against each table.
func FuzzSchema(f *testing.F) {
	f.Add(string(testkit.Must(os.ReadFile("testdata/shop.yaml"))(f)), `{}`)
	f.Add("retention: 1h\ntables:\n  t: &t\n    fields: {a: {union: [{literal: 1e0}, {array: bytes?}]}, b.c: {object: {d: commitTs}}}\n    indexes: {i: ['b\\.c.d']}\n  u: *t\n",
		`{"a":[null,"AA=="],"b.c":{"d":"1"}}`)
	f.Add(`{"tables":{"t":{"fields":{"k":"int64","\ud83d\ude00":{"optional":{"literal":"x"}}},"shardBy":"k","commitOrdered":true,"debezium":{"schema":true}}},"events":{"e":{"holdBytes":"1KiB"}}}`,
		`{"k":-0}`)
	f.Fuzz(func(t *testing.T, text, raw string) {
		var s Schema
		var err error
		// Aliases let a small file describe a large schema.
		testkit.AllocatesAtMost(t, 4096*len(text)+min(strings.Count(text, "*"), 1)<<30, func() { s, err = Parse([]byte(text)) })
		if err != nil {
			return
		}
		stored := testkit.Must(json.Marshal(s, json.Deterministic(true)))(t)
		again := testkit.Must(Parse(stored))(t)
		if !reflect.DeepEqual(again, s) || len(again.Diff(s)) > 0 {
			t.Fatalf("%#v was stored as %s, and came back as %#v", s, stored, again)
		}
		if added, dropped := s.Diff(Schema{}), (Schema{}).Diff(s); len(added) != len(dropped) {
			t.Fatalf("it adds %v, but dropping it gives %v", added, dropped)
		}
		s.Advise(Schema{})
		if !utf8.Valid(s.GenerateTypeScript()) {
			t.Fatal("the TypeScript is not UTF-8")
		}
		if source, err := s.GenerateGo("p"); err == nil {
			wantCompiles(t, source)
		} else if !strings.Contains(err.Error(), "struct tag") {
			t.Fatal(err)
		}
		doc, err := document.Normalize([]byte(raw))
		if err != nil || !document.IsObject(doc) {
			return
		}
		for name, table := range s.Tables {
			// Replicas must agree on the words too, since they store them.
			first, second := table.Validate(doc), again.Tables[name].Validate(doc)
			if (first == nil) != (table.Validate(document.Sorted(doc)) == nil) || first != nil && (first.Error() != second.Error() || !utf8.ValidString(first.Error())) {
				t.Fatalf("%s gave %v, and then %v", doc, first, second)
			}
		}
	})
}

// wantCompiles checks all but what comes from other packages.
func wantCompiles(t *testing.T, source []byte) {
	files := token.NewFileSet()
	file := testkit.Must(parser.ParseFile(files, "", source, 0))(t)
	config := types.Config{Error: func(err error) {
		if !strings.Contains(err.Error(), "could not import") {
			t.Fatalf("%v in\n%s", err, source)
		}
	}}
	_, _ = config.Check("p", files, []*ast.File{file}, nil) // Error has heard of each
}
