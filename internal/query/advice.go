package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/seqstream/internal/document"
)

// Remedy says what would spare the query a long scan.
func (q *Query) Remedy(indexes []*Index) string {
	if fields := q.Advice(indexes); fields != nil {
		return fmt.Sprintf("add an index on [%s]", strings.Join(fields, ", "))
	}
	return "no one index can serve it, so narrow it: run each branch of an OR alone, sort in one direction, or lower the limit"
}

// Advice returns the fields of an index that would serve the query: those that
// it fixes, and then those that it sorts by, or one that it bounds. It returns nil
// if there is such an index already.
func (q *Query) Advice(indexes []*Index) (fields []string) {
	if len(q.branches) == 0 {
		return nil
	}
	var fixed, ranged, sorted []string
	for _, name := range slices.Sorted(maps.Keys(q.branches[0])) {
		switch {
		case name == keyField.Name || name == document.DeletedAt && !q.IncludeDeleted:
		case !slices.ContainsFunc(q.branches, func(b branch) bool { return b[name] == nil || !b[name].isPoints() }):
			fixed = append(fixed, name)
		default:
			ranged = append(ranged, name)
		}
	}
	for _, term := range q.Order {
		if term.Field != keyField.Name && term.Field != document.ID && !slices.Contains(fixed, term.Field) {
			sorted = append(sorted, term.Field)
		}
	}
	if len(sorted) == 0 {
		sorted = ranged[:min(len(ranged), 1)]
	}
	if fields = slices.Concat(fixed, sorted); len(fields) == 0 {
		fields = []string{document.ID}
	}
	if slices.ContainsFunc(indexes, func(x *Index) bool {
		return x.Kind == Declared && slices.EqualFunc(x.columns[:x.own], fields, func(column Field, name string) bool { return column.Name == name })
	}) {
		return nil
	}
	return fields
}
