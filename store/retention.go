package store

// A change topic keeps what a group has yet to read. The groups' offsets are on
// other shards, so a leader trims in three steps: it notes how many fences its shard
// has seen, surveys the groups, and proposes a trim that is guarded by that count.
// A coordinator stores a new or a lower offset, fences the data shard, and only then
// answers. So either the survey sees the offset, or the fence refuses the trim, or
// the trim came before the answer.

import (
	"errors"
	"os"
	"slices"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store/internal/partlog"
)

// aging is a change topic's log at some time.
type aging struct {
	catalog.Policy
	id  command.Log
	log *partlog.Log
	now int64
	// restoredAt is when retention and holds began anew, so that an old backup is not
	// trimmed before its readers are back. MaxMillis is a deadline, and takes no notice.
	restoredAt int64
	// whole holds the segments that compaction has not touched, and expired the
	// first of them, which are past the retention.
	whole, expired []partlog.Segment
}

func (p *published) aging(id catalog.ID, now int64) *aging {
	a := &aging{Policy: p.Catalog.Policy(id), id: command.Log{Topic: id}, now: now, restoredAt: p.restoredAt}
	a.log = p.logs[a.id]
	a.whole = slices.DeleteFunc(a.log.Segments(), func(s partlog.Segment) bool { return a.Compact && s.Revision > 0 })
	a.expired = a.whole
	if young := slices.IndexFunc(a.whole, func(s partlog.Segment) bool { return now <= a.keptUntil(s) }); young >= 0 {
		a.expired = a.whole[:young]
	}
	return a
}

// forced returns the offset below which no hold counts, or 0.
func (a *aging) forced() (offset int64) {
	held := sizeOf(a.expired)
	for _, s := range a.whole {
		if held <= a.HoldBytes && a.now-s.FirstAppend < a.MaxMillis {
			break
		}
		// A segment from under a longer deadline may also have records that are far younger.
		if held <= a.HoldBytes && s.LastAppend-s.FirstAppend > a.SegmentMillis() {
			young, _, err := a.log.FindTime(a.now - a.MaxMillis + 1)
			if err != nil || young >= 0 && young < s.Next { // a fetch reports any damage
				return max(offset, young)
			}
		}
		offset, held = s.Next, held-s.Size
	}
	return offset
}

func (a *aging) keptUntil(s partlog.Segment) int64 {
	return max(s.LastAppend, a.restoredAt) + a.KeepMillis
}
func (a *aging) heldUntil(h topic.Hold) int64 { return max(h.IdleSince, a.restoredAt) + a.HoldMillis }
func (a *aging) hasLapsed(h topic.Hold) bool  { return a.now > a.heldUntil(h) }

// released returns the offset below which nothing need be kept, or 0.
func (a *aging) released(holds []topic.Hold) (offset int64) {
	for _, s := range a.expired {
		if slices.ContainsFunc(holds, func(h topic.Hold) bool { return h.Topic == a.id.Topic && h.Offset < s.Next && !a.hasLapsed(h) }) {
			break
		}
		offset = s.Next
	}
	return offset
}

func (a *aging) compaction(below int64, guard command.Guard) *compaction {
	return &compaction{topic: &topic.Topic{Configs: topic.Configs(a.Policy)}, id: a.id, log: a.log, now: a.now, below: below, guard: guard}
}

// Expiry is the records of a shard that may go, unless a group holds them.
type Expiry struct {
	shard *Shard
	guard command.Guard
	logs  []*aging
}

// Expire trims from the change topics what nobody may hold. It returns what else is
// past the retention, or nil. Only a survey that begins later may release that.
func (s *Shard) Expire(nowMillis int64, propose func(command.Command) error) (*Expiry, error) {
	held := s.published.Load()
	e := &Expiry{shard: s, guard: guardAfter(held.fences)}
	for _, id := range held.Catalog.Topics {
		a := held.aging(id, nowMillis)
		start, _ := a.log.Bounds()
		if offset := a.forced(); !a.Compact && offset > start {
			if err := propose(&command.Trim{Log: a.id, Offset: offset}); err != nil {
				return nil, err
			}
		}
		if len(a.expired) > 0 && (!a.Compact || len(a.compaction(catalog.Never, 0).due()) > 0) {
			e.logs = append(e.logs, a)
		}
	}
	if len(e.logs) == 0 {
		return nil, nil //nolint:nilnil // the usual case
	}
	return e, nil
}

// Release trims or compacts up to the holds on this shard.
func (e *Expiry) Release(holds []topic.Hold, propose func(command.Command) error) error {
	for _, a := range e.logs {
		var err error
		switch offset := a.released(holds); {
		case a.Compact:
			err = a.compaction(max(offset, a.forced()), e.guard).run(propose)
		case offset > a.forced():
			err = propose(&command.Trim{Log: a.id, Offset: offset, Guard: e.guard})
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) { // as when the topic has just gone
			return e.shard.failIfDamaged(err)
		}
	}
	return nil
}

// Margins says how close each hold on this shard is to giving way.
func (s *Shard) Margins(holds []topic.Hold, nowMillis int64) (margins []api.Hold) {
	held := s.published.Load()
	for name, id := range held.Catalog.Topics {
		var a *aging
		for _, h := range holds {
			if h.Topic != id {
				continue
			}
			if a == nil {
				a = held.aging(id, nowMillis)
			}
			margins = append(margins, a.margin(name, h))
		}
	}
	return margins
}

func (a *aging) margin(name string, h topic.Hold) api.Hold {
	m := api.Hold{Group: h.Group, Topic: name, Partition: h.Partition, Offset: h.Offset, State: "clear", LimitBytes: a.HoldBytes}
	next := slices.IndexFunc(a.whole, func(s partlog.Segment) bool { return s.Next > h.Offset })
	if next >= 0 {
		s := a.whole[next]
		if at := min(s.FirstAppend+a.MaxMillis, max(a.keptUntil(s), a.heldUntil(h))); at < catalog.Never {
			m.LostInMillis = new(max(at-a.now, 0))
		}
		m.HeldBytes = sizeOf(a.expired[min(next, len(a.expired)):])
	}
	_, lost := a.log.Gaps().Around(h.Offset)
	start, end := a.log.Bounds()
	switch m.Lag = a.log.Gaps().Count(max(h.Offset, start), end); {
	case lost || h.Offset >= 0 && h.Offset < start:
		m.State, m.LostInMillis = "overrun", new(int64(0))
	case a.hasLapsed(h):
		m.State, m.HeldBytes = "lapsed", 0
	case m.HeldBytes > 0:
		m.State = "holding"
	}
	return m
}
