package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
)

// Table is the name of a table whose documents are of type T:
//
//	const orders = client.Table[Order]("orders")
//
// T may have fields for _id, _creationTime, _commitSeq and _deletedAt. Reads fill
// them in. Writes take an _id from there, and ignore the others.
type Table[T any] string

// Fields holds some of a document's top-level fields.
type Fields map[string]any

// Op is one step of a mutation. A value that cannot be encoded fails the
// mutation that the op is used in.
type Op struct {
	wire api.Op
	err  error
}

// Insert adds a row, or revives a soft-deleted one. An empty id is generated.
// It fails with [ErrExists] if there is a row.
func (t Table[T]) Insert(id string, doc T) Op { return write("insert", string(t), id, doc) }

// Replace gives a row a new document. It fails with [ErrNotFound] if there is
// no row.
func (t Table[T]) Replace(id string, doc T) Op { return write("replace", string(t), id, doc) }

// Upsert is Replace if there is a row, and Insert if not.
func (t Table[T]) Upsert(id string, doc T) Op { return write("upsert", string(t), id, doc) }

// Patch sets some of a row's fields. It fails with [ErrNotFound] if there is no
// row.
func (t Table[T]) Patch(id string, fields Fields) Op { return write("patch", string(t), id, fields) }

// Delete removes a row or, in a softDelete table, marks it. It fails with
// [ErrNotFound] if there is no row.
func (t Table[T]) Delete(id string) Op {
	return Op{wire: api.Op{Op: "delete", Table: string(t), ID: &id}}
}

// Purge is Delete that also erases the content, even of a soft-deleted row.
// Records that are already in topics stay as they are.
func (t Table[T]) Purge(id string) Op {
	return Op{wire: api.Op{Op: "purge", Table: string(t), ID: &id}}
}

// If makes the mutation fail with [ErrConditionFailed] unless the row satisfies
// the condition before the op. An Upsert tests a missing row as one whose fields
// are all null. Several conditions must all hold.
func (op Op) If(condition Where) Op {
	if op.wire.If != nil {
		condition = And(Where{text: string(op.wire.If)}, condition)
	}
	op.wire.If, op.err = jsontext.Value(cmp.Or(condition.text, "{}")), cmp.Or(op.err, condition.err)
	return op
}

// Inc makes a Patch or an Upsert add to the value that a top-level field had, or
// to 0 if it had none.
func (op Op) Inc(field string, by int64) Op {
	return op.IncDecimal(field, json.Number(strconv.FormatInt(by, 10)))
}

// IncDecimal is [Op.Inc] for any number. The sum is exact.
func (op Op) IncDecimal(field string, by json.Number) Op {
	added, err := encodeValue(map[string]json.Number{field: by})
	switch {
	case err != nil:
		op.err = cmp.Or(op.err, err)
	case op.wire.Inc == nil:
		op.wire.Inc = added
	default: // a field that is given twice is refused, not overwritten
		op.wire.Inc = slices.Concat(op.wire.Inc[:len(op.wire.Inc)-1], []byte(","), added[1:])
	}
	return op
}

// Unset makes a Patch remove top-level fields.
func (op Op) Unset(fields ...string) Op {
	op.wire.Unset = slices.Concat(op.wire.Unset, fields)
	return op
}

type rowName struct{ table, id string }

func (op *Op) row() rowName {
	if op.wire.ID == nil {
		return rowName{}
	}
	return rowName{op.wire.Table, *op.wire.ID}
}

func write[T any](kind, table, id string, doc T) Op {
	op := Op{wire: api.Op{Op: kind, Table: table}}
	var own string
	if op.wire.Doc, own, op.err = encodeDoc(doc); id != "" && own != "" && id != own {
		op.err = fmt.Errorf("the document's _id is %q, but the op's id is %q", own, id)
	}
	if id = cmp.Or(id, own); id != "" {
		op.wire.ID = &id
	}
	return op
}

// Event is a record for a topic that the schema lists under events.
type Event[T any] struct {
	// Key is null in Kafka if it is empty.
	Key     string
	Value   T
	Headers map[string]string
}

// Publish adds an event to its topic, in the same commit as the other ops.
func Publish[T any](topic string, event Event[T]) Op {
	op := Op{wire: api.Op{Op: "publish", Topic: topic, Headers: maps.Clone(event.Headers)}}
	if event.Key != "" {
		op.wire.Key = &event.Key
	}
	op.wire.Value, op.err = encodeValue(event.Value)
	return op
}

// encoded blames a failure on the op's place in its mutation.
func (op *Op) encoded(place int) (api.Op, *Error) {
	if op.err != nil {
		return op.wire, errorf(ErrInvalid, "ops[%d]: %s on %q: %w", place, op.wire.Op, op.wire.Table+op.wire.Topic, op.err)
	}
	return op.wire, nil
}

func wireOps(ops []Op) (wire []api.Op, bad *Error) {
	wire = make([]api.Op, len(ops))
	for i := 0; i < len(ops) && bad == nil; i++ {
		wire[i], bad = ops[i].encoded(i)
	}
	return wire, bad
}
