package query

import "example.com/seqstream/internal/document"

// GoesOnBetween reports whether the query goes on from a _commitSeq that is above from
// and below to: by its cursor, or by a lower bound in its where.
func (q *Query) GoesOnBetween(from, to int64) bool {
	first, end := string(AppendInt(nil, from+1)), string(AppendInt(nil, to))
	for i, value := range q.After {
		if q.sortBy[i].Name == document.CommitSeq && first <= string(value) && string(value) < end {
			return true
		}
	}
	for part := range q.filter.comparisons {
		// A range that includes first leaves nothing out, and a list of values is no cursor.
		if part.field.Name == document.CommitSeq && !part.values.isPoints() && first < part.values[0].from && part.values[0].from < end {
			return true
		}
	}
	return false
}
