package schema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/suggest"
)

// Validate checks a JSON object, with placeholders resolved and without the
// store's own fields, against the table's fields. The error names the field.
func (t Table) Validate(doc string) error {
	if t.Fields == nil {
		return nil
	}
	left := effort(leastEffort + effortPerByte*len(doc))
	switch bad := t.Fields.match(doc, &left); {
	case left < 0:
		return errors.New("the table's types give too many choices to check this document against; simplify its unions")
	case bad != nil:
		return bad
	}
	return nil
}

// effort is what is left for checking a document, in bytes scanned or their like.
// Without a bound, the work would be the size of the types times that of the document.
type effort int

const (
	leastEffort, effortPerByte = 256 << 10, 512
	// What it costs to try a type on a value, and to see whether a field may be absent.
	tryEffort, fieldEffort = 64, 8
)

func (e *effort) spend(cost int) (enough bool) {
	*e -= effort(cost)
	return *e >= 0
}

// mismatch is built from the inside out, so that a valid document costs no path.
type mismatch struct {
	path string
	// It has a problem, or else lacks a field. Both are lazy, since a union discards most mismatches.
	problem, missing func() string
}

func (m *mismatch) Error() string {
	path, problem := m.path, "is missing"
	if m.missing != nil {
		path += "." + m.missing()
	} else {
		problem = m.problem()
	}
	return fmt.Sprintf("field %s %s", document.Describe(strconv.Quote(strings.TrimPrefix(path, "."))), problem)
}

func (m *mismatch) under(step string) *mismatch {
	m.path = step + m.path
	return m
}

func (f Fields) match(object string, left *effort) *mismatch {
	required := 0
	for name, value := range document.Members(object) {
		t, declared := f[name]
		if !declared {
			return &mismatch{path: "." + name, problem: func() string { return "is not in the schema" + suggest.Closest(name, sortedNames(f)) }}
		}
		if bad := t.match(value, left); bad != nil {
			return bad.under("." + name)
		}
		if !t.mayBeAbsent() {
			required++
		}
	}
	left.spend(fieldEffort * len(f))
	for _, t := range f {
		if !t.mayBeAbsent() {
			required--
		}
	}
	if required == 0 {
		return nil
	}
	return &mismatch{missing: func() string { return f.firstMissing(object) }}
}

// firstMissing goes by name, so that every replica blames the same field.
func (f Fields) firstMissing(object string) string {
	present := make(map[string]bool)
	for name := range document.Members(object) {
		present[name] = true
	}
	names := sortedNames(f)
	return names[slices.IndexFunc(names, func(name string) bool { return !present[name] && !f[name].mayBeAbsent() })]
}

func (t Type) match(value gjson.Result, left *effort) *mismatch {
	switch {
	case !left.spend(tryEffort + len(value.Raw) + len(t.literal)):
	case t.kind == kindOptional:
		if value.Type == gjson.Null {
			return nil
		}
		return t.inner[0].match(value, left)
	case t.kind == kindObject && value.IsObject():
		return t.fields.match(value.Raw, left)
	case t.kind == kindArray && value.IsArray():
		index := 0
		for _, element := range document.Members(value.Raw) {
			if bad := t.inner[0].match(element, left); bad != nil {
				return bad.under("[" + strconv.Itoa(index) + "]")
			}
			index++
		}
		return nil
	case t.takes(value, left):
		return nil
	}
	return t.refuse(value.Raw)
}

func (t Type) refuse(value string) *mismatch {
	return &mismatch{problem: func() string {
		return fmt.Sprintf("must be %s, not %s", document.Describe(t.String()), document.Describe(value))
	}}
}

func (t Type) takes(value gjson.Result, left *effort) bool {
	switch t.kind {
	case kindAny:
		return true
	case kindString:
		return value.Type == gjson.String
	case kindNumber:
		return value.Type == gjson.Number
	case kindBool:
		return value.IsBool()
	case kindNull:
		return value.Type == gjson.Null
	case kindInt64:
		_, err := strconv.ParseInt(value.Raw, 10, 64)
		return err == nil
	case kindCommitTs:
		return document.IsTimestamp(value.Str)
	case kindBytes:
		_, err := base64.StdEncoding.DecodeString(value.Str)
		return value.Type == gjson.String && err == nil && !strings.ContainsAny(value.Str, "\r\n") // which only Go's decoder skips
	case kindLiteral:
		return literalKey(value) == literalKey(gjson.Parse(t.literal))
	case kindUnion:
		return t.literals[literalKey(value)] || slices.ContainsFunc(t.others, func(member Type) bool { return *left < 0 || member.match(value, left) == nil })
	default:
		return false
	}
}

// literalKey is the same for the same value, however a number is spelt.
func literalKey(value gjson.Result) string {
	if value.Type != gjson.Number {
		return value.Raw
	}
	d := document.ParseDecimal(value.Raw)
	return strconv.FormatBool(d.Negative) + d.Digits + "e" + strconv.FormatInt(d.Exponent, 10)
}
