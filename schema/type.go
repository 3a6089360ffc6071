package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
)

// kind is a type's name in a schema file.
type kind string

const (
	kindString   kind = "string"
	kindInt64    kind = "int64"
	kindNumber   kind = "number"
	kindBool     kind = "bool"
	kindNull     kind = "null"
	kindBytes    kind = "bytes"
	kindCommitTs kind = "commitTs"
	kindAny      kind = "any"
	kindArray    kind = "array"
	kindObject   kind = "object"
	kindUnion    kind = "union"
	kindLiteral  kind = "literal"
	kindOptional kind = "optional"
)

var (
	plainKinds    = []kind{kindString, kindInt64, kindNumber, kindBool, kindNull, kindBytes, kindCommitTs, kindAny}
	compoundKinds = []kind{kindArray, kindObject, kindUnion, kindLiteral, kindOptional}
)

// Type is the set of values that a field takes.
type Type struct {
	kind    kind
	inner   []Type // one for an array or an optional; a union's members
	fields  Fields
	literal string // JSON
	// A union's members again, with its literals as a set.
	literals map[string]bool
	others   []Type
	// hasOptional marks a union that may be absent.
	hasOptional bool
}

// String is UTF-8 text.
func String() Type { return Type{kind: kindString} }

// Int64 is a whole number that fits 64 bits, with no fraction or exponent.
func Int64() Type { return Type{kind: kindInt64} }

// Number is any JSON number. Every digit is kept.
func Number() Type { return Type{kind: kindNumber} }

// Bool is true or false.
func Bool() Type { return Type{kind: kindBool} }

// Null is null.
func Null() Type { return Type{kind: kindNull} }

// Bytes is a string in standard, padded base64.
func Bytes() Type { return Type{kind: kindBytes} }

// CommitTs is a commit timestamp: the placeholder or a decimal string.
func CommitTs() Type { return Type{kind: kindCommitTs} }

// Any is any JSON value. The field must still be present.
func Any() Type { return Type{kind: kindAny} }

// Array is a list whose elements are all of one type.
func Array(element Type) Type { return Type{kind: kindArray, inner: []Type{element}} }

// Object is an object with exactly these fields.
func Object(fields Fields) Type { return Type{kind: kindObject, fields: fields} }

// Union is a value of any of the member types.
func Union(members ...Type) Type {
	union := Type{kind: kindUnion, inner: members, literals: make(map[string]bool)}
	for _, member := range members {
		if member.kind == kindLiteral {
			union.literals[literalKey(gjson.Parse(member.literal))] = true
		} else {
			union.others, union.hasOptional = append(union.others, member), union.hasOptional || member.mayBeAbsent()
		}
	}
	return union
}

// Optional is t, null, or no value at all.
func Optional(t Type) Type {
	if t.kind == kindOptional {
		return t
	}
	return Type{kind: kindOptional, inner: []Type{t}}
}

// Literal is exactly one value.
func Literal[V string | bool | int | int64 | float64](value V) Type {
	text, _ := json.Marshal(value) // Check reports a value that JSON cannot hold
	return Type{kind: kindLiteral, literal: string(text)}
}

// String returns the type as a schema file spells it.
func (t Type) String() string {
	switch t.kind {
	case kindOptional:
		if inner := t.inner[0]; slices.Contains(plainKinds, inner.kind) {
			return inner.String() + "?"
		}
		fallthrough
	case kindArray:
		return "{" + string(t.kind) + ": " + t.inner[0].String() + "}"
	case kindUnion:
		return "{union: [" + join(t.inner, Type.String, ", ") + "]}"
	case kindLiteral:
		return "{literal: " + t.literal + "}"
	case kindObject:
		field := func(name string) string { return name + ": " + t.fields[name].String() }
		return "{object: {" + join(sortedNames(t.fields), field, ", ") + "}}"
	default:
		return string(t.kind)
	}
}

// MarshalJSON writes the type as a JSON schema file spells it.
func (t Type) MarshalJSON() ([]byte, error) { return []byte(t.json()), nil }

func (t Type) json() string {
	var body string
	switch {
	case t.kind == kindArray, t.kind == kindOptional && !slices.Contains(plainKinds, t.inner[0].kind):
		body = t.inner[0].json()
	case t.kind == kindUnion:
		body = "[" + join(t.inner, Type.json, ",") + "]"
	case t.kind == kindLiteral:
		body = t.literal
	case t.kind == kindObject:
		var fields document.Object
		for _, name := range sortedNames(t.fields) {
			fields.Add(name, t.fields[name].json())
		}
		body = fields.String()
	default:
		return document.Quote(t.String())
	}
	return `{"` + string(t.kind) + `":` + body + "}"
}

// alternatives appends the types that t offers, through unions and optionals.
func (t *Type) alternatives(all []*Type) []*Type {
	if t.kind != kindUnion && t.kind != kindOptional {
		return append(all, t)
	}
	for i := range t.inner {
		all = t.inner[i].alternatives(all)
	}
	return all
}

// count returns how many types t is made of.
func (t Type) count() int {
	count := 1
	for _, inner := range t.inner {
		count += inner.count()
	}
	for _, field := range t.fields {
		count += field.count()
	}
	return count
}

// offers reports whether k is among t's alternatives.
func (t Type) offers(k kind) bool {
	return slices.ContainsFunc(t.alternatives(nil), func(member *Type) bool { return member.kind == k })
}

// mayBeAbsent reports whether a field of this type can be left out.
func (t Type) mayBeAbsent() bool {
	return t.kind == kindOptional || t.hasOptional
}

func sortedNames[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }

func join[T any](items []T, spell func(T) string, separator string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = spell(item)
	}
	return strings.Join(words, separator)
}
