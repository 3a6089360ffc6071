package query

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/testkit"
)

// flattened lists a decoded value's class and then its parts, which sort as it does.
func flattened(value any) (class int, parts []any) {
	switch value := value.(type) {
	case bool:
		return map[bool]int{false: 1, true: 2}[value], nil
	case json.Number:
		return 3, nil
	case string:
		return 4, nil
	case []any:
		return 5, value
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, name, value[name])
		}
		return 6, parts
	}
	return 0, nil
}

// compareDecoded is the order of docs/queries.md, by encoding/json and math/big.
func compareDecoded(a, b any) int {
	classA, partsA := flattened(a)
	classB, partsB := flattened(b)
	if order := cmp.Or(cmp.Compare(classA, classB), slices.CompareFunc(partsA, partsB, compareDecoded)); order != 0 {
		return order
	}
	switch a := a.(type) {
	case string:
		other, _ := b.(string)
		return strings.Compare(a, other)
	case json.Number:
		other, _ := b.(json.Number)
		x, _ := new(big.Rat).SetString(string(a))
		y, _ := new(big.Rat).SetString(string(other))
		return x.Cmp(y)
	}
	return 0
}

// wantFoundAlike compares what a Subject remembers with what it scans for.
func wantFoundAlike(t *testing.T, doc string) {
	row := &Row{Doc: doc}
	remembering := Subject{Row: row, scans: maxScans}
	for name, value := range document.Members(doc) {
		paths := [][]string{{name}, {name, name}}
		for inner := range document.Members(value.Raw) {
			paths = append(paths, []string{name, inner})
		}
		for i, path := range slices.Concat(paths, paths, paths[:1]) {
			field := &Field{path: path, IsTimestamp: i%2 == 1}
			if got, want := field.Append(nil, &remembering), field.Append(nil, &Subject{Row: row}); !slices.Equal(got, want) {
				t.Fatalf("%q of %s is %q, want %q", path, doc, got, want)
			}
		}
	}
}

var vastExponent = regexp.MustCompile(`[eE][-+]?\d{5}`)

func FuzzValueOrder(f *testing.F) {
	f.Add(`[1.0, -0, "a\u0000"]`, `[10e-1, 0.0, "a"]`)
	f.Add(`{"b": -1e-101, "a": 1e101}`, `{"a": 10e100, "b": -0.9e-101}`)
	f.Add(`{"t": "17", "o": {"o": {}, "p": [1]}}`, `"17"`)
	f.Add(`-9223372036854775808`, `[null, true, {}]`)
	f.Add(`1e99999999999999999999`, `-1e-1099511627777`)
	f.Fuzz(func(t *testing.T, a, b string) {
		var keys [2]string
		var values [2]any
		for i, raw := range []string{a, b} {
			text, err := document.Normalize([]byte(raw))
			if err != nil || document.Depth(text) > 100 {
				return
			}
			in := json.NewDecoder(strings.NewReader(text))
			in.UseNumber()
			testkit.Check(t, in.Decode(&values[i]))
			keys[i] = string(appendValue(nil, gjson.Parse(text)))
			wantFoundAlike(t, text)
			if whole := intOf(keys[i]); whole != "" && string(appendNumber(nil, whole)) != keys[i] {
				t.Fatalf("%s was read back as %s", text, whole)
			}
		}
		if keys[0] != keys[1] && (strings.HasPrefix(keys[0], keys[1]) || strings.HasPrefix(keys[1], keys[0])) {
			t.Fatalf("one of %q starts the other", keys)
		}
		if vastExponent.MatchString(a + b) { // which math/big would write out
			return
		}
		if got, want := strings.Compare(keys[0], keys[1]), compareDecoded(values[0], values[1]); got != want {
			t.Fatalf("%s and %s compare as %d, want %d", a, b, got, want)
		}
	})
}
