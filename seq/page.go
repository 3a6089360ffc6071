package seq

import "errors"

// ErrPageTooSmall reports a full page that holds only one commit, and so may not
// hold all of it.
var ErrPageTooSmall = errors.New("seq: one commit fills the whole page; raise the limit")

// Page is the part of a query's page that is safe to process.
type Page[T any] struct {
	// Rows holds whole commits only.
	Rows []T
	// Cursor is what the next query asks for rows above.
	Cursor Seq
	// Drained says that the page was short, so it is time to wait. Should it have
	// been short because its rows were large, the next query has the rest.
	Drained bool
}

// WholeCommits is for callers who page by "_commitSeq > after", in order of
// _commitSeq, with a limit. The limit may fall inside a commit, and a cursor taken
// from the last row would then skip the rest. So a full page loses its last
// commit, which the next query reads again.
func WholeCommits[T any](rows []T, after Seq, limit int, commitOf func(T) Seq) (Page[T], error) {
	if limit < 1 {
		return Page[T]{Cursor: after}, errors.New("seq: give the limit that the query had, even if that was its default")
	}
	page := Page[T]{Rows: rows, Cursor: after, Drained: len(rows) < limit}
	for !page.Drained && len(page.Rows) > 0 && commitOf(page.Rows[len(page.Rows)-1]) == commitOf(rows[len(rows)-1]) {
		page.Rows = page.Rows[:len(page.Rows)-1]
	}
	switch {
	case len(page.Rows) > 0:
		page.Cursor = commitOf(page.Rows[len(page.Rows)-1])
	case !page.Drained:
		return page, ErrPageTooSmall
	}
	return page, nil
}
