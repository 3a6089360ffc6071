package partlog

import (
	"slices"

	"example.com/seqstream/internal/codec"
)

// Gap is the offsets that a restore passed over, since a lost cluster may have issued
// them. A reader at From goes on at To, and one in between has read lost history.
//
// The log's end stays at From until the next append. So the end always follows a
// record, and a reader that has them all is not behind.
type Gap struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Gaps are in order. They are replaced, never changed.
type Gaps []Gap

// Around returns the gap that a reader's position lies inside.
func (g Gaps) Around(position int64) (_ Gap, lost bool) {
	for _, gap := range g {
		if gap.From < position && position < gap.To {
			return gap, true
		}
	}
	return Gap{}, false
}

// Count returns how many offsets from from up to to are in no gap.
func (g Gaps) Count(from, to int64) int64 {
	count := max(to-from, 0)
	for _, gap := range g {
		count -= max(min(to, gap.To)-max(from, gap.From), 0)
	}
	return count
}

// Floor returns the lowest offset that may still be issued.
func (g Gaps) Floor() int64 {
	if len(g) == 0 {
		return 0
	}
	return g[len(g)-1].To
}

// With adds a gap. If nothing was written since the last, that one grows instead.
func (g Gaps) With(next Gap) Gaps {
	if len(g) > 0 && g[len(g)-1].From == next.From {
		g = g[:len(g)-1]
	}
	return append(slices.Clip(g), next)
}

// Encode returns the stored form.
func (g Gaps) Encode() string {
	var w codec.Writer
	w.Count(len(g))
	for _, gap := range g {
		w.Int(gap.From)
		w.Int(gap.To)
	}
	return string(w)
}

// DecodeGaps reads what Encode wrote, or nothing.
func DecodeGaps(stored string) (g Gaps, _ error) {
	if stored == "" {
		return nil, nil
	}
	r := codec.NewReader(stored)
	for range r.Count() {
		g = append(g, Gap{r.Int(), r.Int()})
	}
	return g, r.Finish()
}

// Gaps returns the log's gaps.
func (l *Log) Gaps() Gaps {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gaps
}

// SetGaps replaces them. The owner stores them, as it does the segments.
func (l *Log) SetGaps(gaps Gaps) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gaps = gaps
}

// Next returns the offset that the next record will get.
func (l *Log) Next() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, end := l.bounds()
	return max(end, l.gaps.Floor())
}
