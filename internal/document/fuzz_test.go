package document

import (
	"encoding/json"
	"maps"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/testkit"
)

// decoded is the standard library's reading, which shares no code with this package's.
func decoded(t *testing.T, text string) (value any) {
	t.Helper()
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	if err := in.Decode(&value); err != nil || !json.Valid([]byte(text)) {
		t.Fatalf("%q is not JSON: %v", text, err)
	}
	return value
}

// walked reads a value through Members alone, and says how deep it nests.
func walked(value gjson.Result) (_ any, depth int) {
	if value.Type == gjson.Number {
		return json.Number(value.Raw), 0
	} else if value.Type != gjson.JSON {
		return value.Value(), 0
	}
	object, array := map[string]any{}, []any{}
	for name, member := range Members(value.Raw) {
		inner, below := walked(member)
		object[name], array, depth = inner, append(array, inner), max(depth, below)
	}
	if IsObject(value.Raw) {
		return object, depth + 1
	}
	return array, depth + 1
}

func wantJSON(t *testing.T, what, got string, want any) {
	t.Helper()
	if normal, err := Normalize([]byte(got)); err != nil || normal != got || !reflect.DeepEqual(decoded(t, got), want) {
		t.Fatalf("%s gave %s (%v), want %#v", what, got, err, want)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add(`{"a": [1.50, -0, 9007199254740993e-2, true, null], "b\u0000\\": {"\"": "\ud83d\ude00 ]}\\"}}`, `{"a": {}, "c": "\/"}`)
	f.Add(`[{"$commitTs": true}, {"$literal": {"$commitTs": true}}, {"$literal": 1, "x": 2}, "{\"$"]`, `a.b\.c\`)
	f.Fuzz(func(t *testing.T, raw, other string) {
		if names := SplitPath(other); !reflect.DeepEqual(SplitPath(JoinPath(names...)), names) {
			t.Fatalf("the path %q changes when it is joined", names)
		}
		doc, err := Normalize([]byte(raw))
		if err != nil || Depth(doc) > 100 {
			return
		}
		want := decoded(t, raw)
		wantJSON(t, "Normalize", doc, want)
		wantJSON(t, "Sorted", Sorted(doc), want)
		wantJSON(t, "Resolve of Escape", Resolve(Escape(doc, ""), `"1"`), want)
		wantJSON(t, "Resolve of Unresolve", Resolve(Unresolve(doc, Stamp(9e18)), Stamp(9e18)), want)
		decoded(t, Resolve(doc, `"1"`))
		if got, depth := walked(gjson.Parse(doc)); !reflect.DeepEqual(got, want) || depth != Depth(doc) {
			t.Fatalf("Members gave %#v, %d deep; want %#v, and Depth says %d", got, depth, want, Depth(doc))
		}
		object, isObject := want.(map[string]any)
		if changes, err := Normalize([]byte(other)); isObject && err == nil && IsObject(changes) {
			changed, _ := decoded(t, changes).(map[string]any)
			maps.Copy(object, changed)
			wantJSON(t, "Merge", Merge(doc, changes), object)
			var names []string
			for name := range changed {
				wantJSON(t, "Field", Field(changes, name).Raw, changed[name])
				names = append(names, name)
				delete(object, name)
			}
			wantJSON(t, "Without", Without(doc, names...), object)
		}
	})
}

func FuzzSum(f *testing.F) {
	f.Add("0.10", "-123456789012345678901234567890.9")
	f.Add("1e999", "-25E-1000")
	f.Add("0e99999999999999999999", "1e+9223372036854775807")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, number := range []string{a, b} {
			if !json.Valid([]byte(number)) || strings.Trim(number, "-+.eE0123456789") != "" || gjson.Parse(number).Type != gjson.Number {
				return
			}
		}
		var sum string
		var ok bool
		testkit.AllocatesAtMost(t, 8*len(a+b), func() { sum, ok = Add(a, b) })
		if !ok {
			return
		}
		want := new(big.Rat)
		for _, number := range []string{a, b} {
			if term, fits := new(big.Rat).SetString(number); fits { // else it is a zero with a vast exponent
				want.Add(want, term)
			}
		}
		if got, _ := new(big.Rat).SetString(sum); got.Cmp(want) != 0 || !json.Valid([]byte(sum)) {
			t.Fatalf("%s + %s gave %s", a, b, sum)
		}
	})
}
