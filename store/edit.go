package store

import (
	"maps"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
)

// maxTestedBytes bounds how long a mutation's conditions hold up its shard.
const maxTestedBytes = 128 << 20

// checkCondition evaluates an op's "if". Where there is no live row, every field
// is null, _id too.
func (m *mutation) checkCondition(c *change, op *command.Op) *api.Error {
	if op.If == "" {
		return nil
	}
	filter, bad := query.ParseCondition(c.table.Table, op.If, m.stamp)
	if bad != nil {
		return api.Errorf(bad.Code, "if: %s", bad.Message)
	}
	subject := &c.after.Row
	if op.Kind == command.Upsert && !c.after.live() {
		subject = nil
	}
	// Each term may scan the document, and costs about as much again as a small one.
	if m.tested += filter.Terms()*(len(c.after.Doc)+1024) + 16*len(op.If); m.tested > maxTestedBytes {
		return api.Errorf(api.TooLarge, "the mutation's conditions are too many for documents of this size; split it")
	}
	if !filter.Holds(subject) {
		return api.Errorf(api.ConditionFailed, "row %q does not satisfy %s", op.ID, document.Describe(op.If))
	}
	return nil
}

// edit returns the document that an op makes of the current one, which is empty
// if there is no live row.
func edit(current string, op *command.Op, stamp string) (string, *api.Error) {
	doc := document.Resolve(op.Doc, stamp)
	if op.Kind == command.Patch {
		doc = document.Merge(current, doc)
	}
	if len(op.Unset) > 0 {
		doc = document.Without(doc, op.Unset...)
	}
	if op.Inc == "" {
		return doc, nil
	}
	var sums document.Object
	values, size := maps.Collect(document.Members(current)), 0
	for name, by := range document.Members(op.Inc) {
		value := values[name]
		if value.Type == gjson.Null {
			value = gjson.Parse("0")
		}
		if value.Type != gjson.Number {
			return "", api.Errorf(api.Invalid, "inc: field %.130q is %s, not a number", name, document.Describe(value.Raw))
		}
		sum, ok := document.Add(value.Raw, by.Raw)
		if !ok {
			return "", api.Errorf(api.TooLarge, "inc: field %.130q: it adds numbers of up to %d digits", name, document.MaxSumDigits)
		}
		if size += len(name) + len(sum); size > limits.DocumentBytes {
			return "", api.Errorf(api.TooLarge, "inc: the sums have more than the %d bytes of a document", limits.DocumentBytes)
		}
		sums.Add(name, sum)
	}
	return document.Merge(doc, sums.String()), nil
}
