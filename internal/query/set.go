package query

import (
	"slices"
	"sort"
	"strings"
)

// interval is the encoded values from from up to, but not including, to.
type interval struct{ from, to string }

func point(value string) interval { return interval{value, value + top} }

func (i interval) isPoint() bool { return len(i.to) == len(i.from)+1 && i.to == i.from+top }

// set is intervals that are in order and do not overlap.
type set []interval

func points(values []string) (s set) {
	slices.Sort(values)
	for _, value := range slices.Compact(values) {
		s = append(s, point(value))
	}
	return s
}

func (s set) has(value []byte) bool {
	at := sort.Search(len(s), func(i int) bool { return s[i].to > string(value) })
	return at < len(s) && s[at].from <= string(value)
}

// bytes is about the size of the values that bound the intervals.
func (s set) bytes() (total int) {
	for _, i := range s {
		total += max(len(i.from), len(i.to))
	}
	return total
}

func (s set) isPoints() bool {
	return !slices.ContainsFunc(s, func(i interval) bool { return !i.isPoint() })
}

func (s set) intersect(other set) (both set) {
	for len(s) > 0 && len(other) > 0 {
		if i := (interval{max(s[0].from, other[0].from), min(s[0].to, other[0].to)}); i.from < i.to {
			both = append(both, i)
		}
		if s[0].to < other[0].to {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

// unite joins the intervals that overlap or touch.
func unite(intervals []interval) (s set) {
	slices.SortFunc(intervals, func(a, b interval) int { return strings.Compare(a.from, b.from) })
	for _, i := range intervals {
		if last := len(s) - 1; last >= 0 && i.from <= s[last].to {
			s[last].to = max(s[last].to, i.to)
		} else {
			s = append(s, i)
		}
	}
	return s
}
