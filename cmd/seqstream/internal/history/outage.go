package history

import (
	"math"
	"slices"
)

// Outages returns, in ascending order, how long it took from each kill of a leader until
// all of its shards had acknowledged a write that began after it, and until a consumer had
// those writes. One that never ended is left out: the checkers report it.
func (h *History) Outages() (writes, consumers []Time) {
	for _, f := range h.Faults {
		var wrote, delivered Time
		for _, shard := range f.Orphaned {
			first := Write{Span: Span{Ended: math.MaxInt64}}
			for _, w := range h.Writes {
				if w.Outcome == Acknowledged && w.Shard == shard && w.Began > f.Began && w.Ended < first.Ended {
					first = w
				}
			}
			at := slices.IndexFunc(h.Stream, func(d Delivery) bool { return d.Shard == shard && d.Seq == first.Seq })
			if at < 0 {
				wrote = 0
				break
			}
			wrote, delivered = max(wrote, first.Ended-f.Began), max(delivered, h.Stream[at].At-f.Began)
		}
		if wrote > 0 {
			writes, consumers = append(writes, wrote), append(consumers, delivered)
		}
	}
	slices.Sort(writes)
	slices.Sort(consumers)
	return writes, consumers
}
