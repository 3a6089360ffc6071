package query

// A plan is ranges of one index that cover the result. They may cover more: the
// filter is applied to every row anyway, so a poor plan is slow and never wrong.
//
// There are no statistics. Where one index narrows the rows best and another has
// them in order, the shard tries both, with growing budgets.

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
)

// Plan is one way to run a query.
type Plan struct {
	Index  *Index
	Ranges []Range
	// InOrder says that each range has its rows in the query's order, or in the
	// opposite one with Reverse. The ranges may still interleave.
	InOrder, Reverse bool

	// The leading columns that the ranges fix: all of them, and those that are
	// constant within each.
	fixed, skip int
	// narrows counts the fixed columns that say more than the scope does.
	narrows       int
	ranged, keyed bool
}

// IsScan reports whether the plan goes through all rows of its shard or shard key.
func (p *Plan) IsScan() bool {
	return p.Index.Kind == Primary && p.narrows == 0 && !p.ranged && p.fixed < len(p.Index.columns)
}

// Range is the keys of an index from From up to, but not including, To.
type Range struct{ From, To string }

// Plans returns the one or two plans that are worth trying, likeliest first.
func (q *Query) Plans(indexes []*Index) []Plan {
	var all []Plan
	for _, x := range indexes {
		if !x.Partial || q.excludesNull(document.CommitSeq) {
			all = append(all, q.assess(x))
		}
	}
	slices.SortStableFunc(all, func(a, b Plan) int { return slices.Compare(b.merit(true), a.merit(true)) })
	plans := []Plan{all[0]}
	if inOrder := slices.IndexFunc(all, func(p Plan) bool { return p.InOrder }); inOrder > 0 {
		plans = append(plans, all[inOrder])
	} else if inOrder == 0 {
		// A plan that is in order may still wade through other keys' rows.
		rival := slices.MaxFunc(all, func(a, b Plan) int { return slices.Compare(a.merit(false), b.merit(false)) })
		if rival.keyed && !all[0].keyed || rival.ranged && !all[0].ranged && rival.narrows == all[0].narrows {
			plans = append(plans, rival)
		} else if !all[0].keyed && q.ShardKey != "" {
			plans = append(plans, q.assess(PrimaryOf(q.table)))
		}
	}
	for i := range plans {
		plans[i].Ranges = q.ranges(&plans[i])
	}
	return plans
}

func (q *Query) excludesNull(name string) bool {
	return !slices.ContainsFunc(q.branches, func(b branch) bool { return b[name] == nil || b[name].has([]byte(Null)) })
}

// merit ranks plans. The first number that differs decides.
func (p *Plan) merit(orderCounts bool) []int {
	point := (p.Index.Unique || p.Index.Kind == Primary) && p.fixed == len(p.Index.bounded())
	one := map[bool]int{true: 1}
	// With nothing else to go by, the rows themselves save a lookup each.
	return []int{one[point], p.narrows, one[p.InOrder && orderCounts], one[p.ranged], one[p.keyed], -p.Index.own}
}

// reach says how many leading columns a branch fixes, and whether it bounds the next.
func (q *Query) reach(x *Index, b branch) (fixed int, ranged bool) {
	room := max(limits.WhereValues/len(q.branches), len(KeyValues(q.ShardKey)))
	for _, column := range x.bounded() {
		values := b[column.Name]
		if len(values) == 0 || len(values) > room {
			break
		}
		if !values.isPoints() {
			return fixed, true
		}
		fixed, room = fixed+1, room/len(values)
	}
	return fixed, false
}

// assess goes by the branch that the index serves worst.
func (q *Query) assess(x *Index) Plan {
	p, scope := Plan{Index: x, fixed: len(x.bounded())}, q.scope()
	for _, b := range q.branches {
		if fixed, ranged := q.reach(x, b); fixed < p.fixed {
			p.fixed, p.ranged = fixed, ranged
		} else if fixed == p.fixed {
			p.ranged = p.ranged && ranged
		}
	}
	for _, column := range x.columns[:p.fixed] {
		if scope[column.Name] == nil {
			p.narrows++
		} else if column.Name != document.DeletedAt {
			p.keyed = q.ShardKey != ""
		}
	}
	for ; p.skip <= p.fixed; p.skip++ {
		if p.Reverse, p.InOrder = q.follows(x.order(p.skip)); p.InOrder {
			return p
		}
	}
	p.skip, p.Reverse = 0, false
	return p
}

// order returns what sorts the rows that agree in the first skip columns. It
// names each row, so that it is total among all of them.
func (x *Index) order(skip int) []Field {
	return distinct(slices.Concat(x.columns[skip:], x.columns[x.own:]))
}

// follows reports whether rows that are sorted by the fields are in the query's
// order, or in its reverse.
func (q *Query) follows(fields []Field) (reverse, ok bool) {
	fields = slices.DeleteFunc(fields, func(f Field) bool { return q.pinned(f.Name) != "" })
	terms := slices.DeleteFunc(slices.Clone(q.Order), func(t Term) bool { return q.pinned(t.Field) != "" })
	for i, term := range terms[:min(len(terms), len(fields))] {
		if term != (Term{fields[i].Name, terms[0].Descending}) {
			return false, false
		}
	}
	return len(terms) > 0 && terms[0].Descending, true
}

// Complete makes the order total, so that a cursor can name a place in it. Ties
// are broken as the best index breaks them, or else by _id.
func (q *Query) Complete(indexes []*Index) {
	rest, descending := []Field{idField, shardKeyOf(q.table)}, len(q.Order) > 0 && q.Order[len(q.Order)-1].Descending
	for _, p := range slices.Backward(q.Plans(indexes)) {
		if p.InOrder {
			rest, descending = p.Index.order(p.skip), p.Reverse
		}
	}
	q.sortBy = distinct(slices.Concat(q.sortBy, rest))
	for _, field := range q.sortBy[len(q.Order):] {
		q.Order = append(q.Order, Term{field.Name, descending})
	}
}

func (q *Query) ranges(p *Plan) (ranges []Range) {
	// Ranges are joined only where they agree in the columns that the order skips.
	groups := make(map[string][]interval)
	for _, b := range q.branches {
		fixed, ranged := q.reach(p.Index, b)
		columns := p.Index.columns
		last := set{{"", top}}
		if ranged {
			last = widened(columns[fixed], b[columns[fixed].Name])
		}
		for _, group := range b.prefixes(columns[:p.skip]) {
			for _, prefix := range b.prefixes(columns[p.skip:fixed]) {
				for _, i := range last {
					groups[group] = append(groups[group], interval{prefix + i.from, prefix + i.to})
				}
			}
		}
	}
	left := set{q.afterCursor(p)}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		for _, i := range unite(groups[group]).intersect(left) {
			ranges = append(ranges, Range{group + i.from, group + i.to})
		}
	}
	if p.Reverse {
		slices.Reverse(ranges)
	}
	return ranges
}

// widened drops the bounds of the class from an _id's values. No row lies beyond
// them, and without them a cursor on (x, _id) is a single range.
func widened(column Field, values set) set {
	if column.Name != document.ID {
		return values
	}
	values = slices.Clone(values)
	if first := &values[0]; first.from == string(rune(text)) {
		first.from = ""
	}
	if last := &values[len(values)-1]; last.to == string(rune(text+classStep)) {
		last.to = top
	}
	return values
}

// prefixes returns each combination of the columns' values, which are points.
func (b branch) prefixes(columns []Field) []string {
	prefixes := []string{""}
	for _, column := range columns {
		var longer []string
		for _, prefix := range prefixes {
			for _, value := range b[column.Name] {
				longer = append(longer, prefix+value.from)
			}
		}
		prefixes = longer
	}
	return prefixes
}

// afterCursor bounds the columns past the skipped ones. It may include the
// cursor's own row.
func (q *Query) afterCursor(p *Plan) interval {
	var key strings.Builder
	for _, column := range p.Index.bounded()[p.skip:] {
		value := q.pinned(column.Name)
		if at := slices.IndexFunc(q.Order, func(t Term) bool { return t.Field == column.Name }); at >= 0 && len(q.After) > 0 {
			value = cmp.Or(value, string(q.After[at]))
		}
		if value == "" || !p.InOrder || len(q.After) == 0 {
			break
		}
		key.WriteString(value)
	}
	if p.Reverse {
		return interval{"", key.String() + top}
	}
	return interval{key.String(), top}
}

// Advice returns the fields of an index that would serve the query: those that
// it fixes, and then those that it sorts by, or one that it bounds.
func (q *Query) Advice() (fields []string) {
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
	if fields = append(fixed, sorted...); len(fields) == 0 {
		return []string{document.ID}
	}
	return fields
}
