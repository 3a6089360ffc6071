package store

import (
	"math"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/store/internal/kv"
)

// QueryRequest asks for a page of rows. Its order must be complete.
type QueryRequest struct {
	Table TableRef `json:"table"`
	Room  Room     `json:"room,omitzero"`
	query.Spec
}

// QueryResult is a shard's part of a page.
type QueryResult struct {
	Hits []query.Hit `json:"hits"`
	More bool        `json:"more"`
	Plan api.Plan    `json:"plan"`
}

// Query returns a page of rows.
func (s *Shard) Query(req QueryRequest) (QueryResult, error) { return read(s, req.run) }

// firstBudget is how many rows beyond its page a plan may read before its rival
// gets a turn. The budget then grows tenfold each round.
const firstBudget = 100

func (req *QueryRequest) run(r reader) (QueryResult, error) {
	table, err := r.table(req.Table)
	if err != nil {
		return QueryResult{}, err
	}
	q, bad := query.New(table.Table, req.Spec)
	if bad != nil {
		return QueryResult{}, bad
	}
	for _, gap := range r.state.Gaps {
		if q.GoesOnBetween(gap.From, gap.To) {
			return QueryResult{}, errLostCursor(gap)
		}
	}
	plans, budget, touched := q.Plans(table.Searchable()), limits.ScanRows, r.view.Touched
	if len(plans) > 1 {
		budget = firstBudget
	}
	for ; budget <= limits.ScanRows; budget *= 10 {
		for _, plan := range plans {
			s := search{reader: r, Query: q, table: table, plan: plan, page: query.NewPage(&q.Spec), most: req.Limit + budget, room: req.Room}
			if s.run() {
				return s.result(), nil
			}
			if s.outgrown != nil {
				return QueryResult{}, s.outgrown
			}
			r.view.Touched = touched // a transaction does not depend on an abandoned attempt
		}
	}
	return QueryResult{}, api.Errorf(api.TooLarge, "table %q: the query reads more than %d rows or %d MiB beyond its page; %s",
		table.Name, limits.ScanRows, limits.ScanBytes>>20, q.Remedy(table.Declared))
}

// search is one attempt at a plan.
type search struct {
	reader
	*query.Query
	table *catalog.Table
	plan  query.Plan
	page  *query.Page
	// after is the cursor's sort key.
	after string
	spent kv.Cost
	most  int
	room  Room
	// outgrown ends the search, once the page has been larger than its room.
	outgrown error
}

// run reports whether the plan finished within its budget.
func (s *search) run() bool {
	s.after = s.SortKey(s.After)
	index, sections := indexPrefix(s.table.ID, s.plan.Index), []string{""}
	if s.plan.Index.Kind == query.Declared {
		if sections = []string{query.Live}; s.IncludeDeleted {
			sections = append(sections, query.Deleted)
		}
	}
	var ranges []kv.Range
	for _, section := range sections {
		for _, keys := range s.plan.Ranges {
			ranges = append(ranges, kv.Range{From: index + section + keys.From, To: index + section + keys.To, Reverse: s.plan.Reverse})
		}
	}
	// Ranges that interleave are read in growing turns. The page then fills from all
	// of them at once, and each stops near its true end.
	turn := math.MaxInt
	if s.plan.Interleaves() {
		turn = s.Limit/len(ranges) + 2
	}
	for ; len(ranges) > 0; turn *= 2 {
		var unfinished []kv.Range
		for _, keys := range ranges {
			if rest, more := s.read(keys, turn); s.isOverBudget() || s.outgrown != nil {
				return false
			} else if more {
				unfinished = append(unfinished, rest)
			}
		}
		ranges = unfinished
	}
	return true
}

func (s *search) isOverBudget() bool {
	return s.spent.Exceeds(kv.Cost{Entries: s.most, Bytes: limits.PageBytes + limits.ScanBytes})
}

// read visits up to so many entries, and returns what is left to visit.
func (s *search) read(keys kv.Range, entries int) (rest kv.Range, more bool) {
	for key, value := range s.view.Scan(keys) {
		if s.spent.Entries++; s.isOverBudget() || !s.visit(key, value) {
			break
		}
		if entries--; entries == 0 {
			return keys.After(key), true
		}
	}
	return rest, false
}

// visit reports whether the rest of the range may still matter.
func (s *search) visit(key, value string) bool {
	var found *row
	if s.plan.Index.Kind == query.Primary {
		found = decodeRow(s.view, key, value)
	} else if shardKey, _ := query.CutText(value); s.ShardKey != "" && shardKey != s.ShardKey {
		return true
	} else {
		found = s.indexed(s.table, value)
	}
	s.spent.Bytes += len(found.Doc)
	if !s.Wants(&found.Row) {
		return true
	}
	position := s.PositionOf(&found.Row)
	sortKey := s.SortKey(position)
	if sortKey <= s.after {
		return true
	}
	kept := s.page.Admits(sortKey) && s.page.Add(sortKey, query.Hit{Position: position, Doc: found.render(s.table), Bytes: len(found.Doc), Commit: found.Commit})
	if s.outgrown = s.room.Check(s.page.Held); s.outgrown != nil {
		return false
	}
	return kept || !s.plan.InOrder && !s.IsPast(&s.plan, position, s.page.Cutoff)
}

func (s *search) result() QueryResult {
	hits, more := s.page.Hits()
	plan := api.Plan{Index: s.plan.Index.Name, Ranges: len(s.plan.Ranges), Scan: s.plan.IsScan(), Sort: !s.plan.InOrder, RowsRead: s.spent.Entries}
	if plan.Scan && s.Filters() || plan.Sort {
		plan.SuggestedIndex = s.Advice(s.table.Declared)
	}
	return QueryResult{hits, more, plan}
}
