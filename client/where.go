package client

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/seqstream/internal/document"
)

// Where is a condition on a row. The zero value holds for every row.
//
// A field is named by a path such as address.city, in which a backslash escapes a
// dot. Numbers compare by value, and strings by their bytes. A field that is
// absent is equal to nil. Gt, Gte, Lt and Lte match only values of the operand's
// own type, and so never a null.
type Where struct {
	text string
	err  error
}

// Eq holds if the field has the value.
func Eq[V any](field string, value V) Where { return compare(field, "eq", value) }

// Ne holds if the field has any other value, or none.
func Ne[V any](field string, value V) Where { return compare(field, "ne", value) }

// Gt holds if the field is greater than the value.
func Gt[V any](field string, value V) Where { return compare(field, "gt", value) }

// Gte holds if the field is at least the value.
func Gte[V any](field string, value V) Where { return compare(field, "gte", value) }

// Lt holds if the field is less than the value.
func Lt[V any](field string, value V) Where { return compare(field, "lt", value) }

// Lte holds if the field is at most the value.
func Lte[V any](field string, value V) Where { return compare(field, "lte", value) }

// In holds if the field has one of the values.
func In[V any](field string, values ...V) Where {
	boxed := make([]*V, len(values)) // a []byte would be sent as one string
	for i := range values {
		boxed[i] = &values[i]
	}
	return compare(field, "in", boxed)
}

// IsNull holds if the field is null or absent.
func IsNull(field string) Where { return Eq(field, (*bool)(nil)) }

// NotNull holds if the field has a value other than null.
func NotNull(field string) Where { return Ne(field, (*bool)(nil)) }

// And holds if all of the conditions do.
func And(conditions ...Where) Where { return combine("AND", conditions) }

// Or holds if any of the conditions does.
func Or(conditions ...Where) Where { return combine("OR", conditions) }

// ParseWhere reads a where in the JSON of the HTTP API.
func ParseWhere(text []byte) (Where, error) {
	normalized, err := document.Normalize(text)
	if err != nil {
		return Where{}, errorf(ErrInvalid, "the where is not valid JSON: %w", err)
	}
	return Where{text: normalized}, nil
}

func compare[V any](field, operator string, value V) Where {
	if field == "AND" || field == "OR" {
		field = `\` + field
	}
	operand, err := encodeValue(value)
	if err != nil {
		return Where{err: fmt.Errorf("field %q: %w", field, err)}
	}
	return Where{text: "{" + document.Quote(field) + `:{"` + operator + `":` + string(operand) + "}}"}
}

func combine(operator string, conditions []Where) (w Where) {
	parts := make([]string, len(conditions))
	for i, condition := range conditions {
		parts[i], w.err = cmp.Or(condition.text, "{}"), cmp.Or(w.err, condition.err)
	}
	w.text = `{"` + operator + `":[` + strings.Join(parts, ",") + "]}"
	return w
}
