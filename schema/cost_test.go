package schema

import (
	"fmt"
	"strings"
	"testing"

	"example.com/seqstream/internal/testkit"
)

func fieldsOf(count int, of string) string {
	var fields strings.Builder
	for i := range count {
		fmt.Fprintf(&fields, "f%d: %s, ", i, of)
	}
	return "{" + fields.String() + "}"
}

// Each of these is within the size of a schema, and would cost far more than that to
// read, or to apply to every write.
func TestCostlySchemasAreRefused(t *testing.T) {
	long := strings.Repeat("n", 20_000)
	for text, want := range map[string]string{
		`tables: {? ` + long + ` : {fields: ` + fieldsOf(9000, "x") + `}}`:                                                                 "too large",
		`tables: {t: {fields: {a: ` + strings.Repeat(`{union: [`, 120) + strings.Repeat("bool,", 9000) + strings.Repeat(`]}`, 120) + `}}}`: "too large",
		`tables: {t: {global: ` + fieldsOf(9000, "x") + `}}`:                                                                               "expected true or false",
		`tables: {t: {fields: ` + fieldsOf(5001, "{array: bool}") + `}}`:                                                                   "at most 10000",
		`tables: {t: {shardBy: ` + long + `}}`:                                                                                             "at most 512 bytes",
		`tables: {t: {indexes: {i: [` + long + `]}}}`:                                                                                      "at most 512 bytes",
	} {
		testkit.AllocatesAtMost(t, 64<<20, func() {
			if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.40q gave %.200v, want %q", text, err, want)
			}
		})
	}
}

func TestValidationIsInProportionToTheDocument(t *testing.T) {
	tableOf := func(choices int) Table {
		var members []Type
		for i := range choices {
			members = append(members, Object(Fields{"kind": Literal(choices - i)}))
		}
		return Table{Fields: Fields{"a": Array(Union(members...))}}
	}
	doc := `{"a":[` + strings.Repeat(`{"kind":1},`, 200) + `{"kind":1}]}`
	testkit.Check(t, tableOf(30).Validate(doc))
	if err := tableOf(3000).Validate(doc); err == nil || !strings.Contains(err.Error(), "too many choices") {
		t.Errorf("got %v", err)
	}
}
