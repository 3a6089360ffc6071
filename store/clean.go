package store

// Retention and compaction are planned by a shard's leader, outside apply, and
// carried out by logged commands. So every replica has the same files. A plan
// cannot go stale in a harmful way: a record that has been superseded stays so.

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store/internal/partlog"
)

// Clean proposes what the ordinary topics' configs call for at the given time. It
// stops at the first error of propose, which must return once a command is applied.
func (s *Shard) Clean(nowMillis int64, propose func(command.Command) error) (skipped error) {
	held := s.published.Load()
	for id, log := range held.logs {
		t := held.Topics.ByID[id.Topic]
		if t == nil {
			continue
		}
		var err error
		if offset := expiredBelow(t, log.Segments(), nowMillis, held.restoredAt); offset > 0 {
			err = propose(&command.Trim{Log: id, Offset: offset})
		}
		if err == nil && t.Compacts() {
			err = (&compaction{topic: t, id: id, log: log, now: nowMillis, restoredAt: held.restoredAt, below: math.MaxInt64}).run(propose)
		}
		if errors.Is(err, errUnpacks) {
			skipped = fmt.Errorf("partition %d of %s: %w", id.Partition, t.Name, err)
		} else if err != nil && !errors.Is(err, os.ErrNotExist) { // as when the topic has just gone
			return s.failIfDamaged(err)
		}
	}
	return skipped
}

// expiredBelow returns the offset that retention trims to, or 0. A segment's age
// counts from its last append too, so that records with old times, or with none,
// are not gone before anyone has read them. For the same reason it counts from a restore.
func expiredBelow(t *topic.Topic, segments []partlog.Segment, now, restoredAt int64) (offset int64) {
	maxAge, maxBytes, left := t.Number("retention.ms"), t.Number("retention.bytes"), sizeOf(segments)
	for _, s := range segments {
		left -= s.Size
		if tooOld, tooMuch := maxAge >= 0 && now-max(s.MaxTime, s.LastAppend, restoredAt) > maxAge, maxBytes >= 0 && left >= maxBytes; !t.Expires() || !tooOld && !tooMuch {
			break
		}
		offset = s.Next
	}
	return offset
}

func sizeOf(segments []partlog.Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.Size
	}
	return bytes
}

const (
	// maxKeys bounds a pass's memory. A pass takes at least one segment.
	maxKeys = 1 << 20
	// maxJoined bounds the segments of one command.
	maxJoined = 1000
)

// A producer's compressor may be far better than the one here, so that a small segment
// would come back as gigabytes. Compaction then goes no further in that log: to keep a
// superseded record and go on could bring back a deleted key.
var errUnpacks = fmt.Errorf("compaction would grow a segment by more than %d bytes, so it stops there; produce smaller batches", limits.RequestBytes)

// compaction is one pass over a log.
type compaction struct {
	topic *topic.Topic
	id    command.Log
	log   *partlog.Log
	now   int64
	// restoredAt is when tombstones began to age anew.
	restoredAt int64
	// below is the first offset that must be left alone.
	below int64
	guard command.Guard
	// latest has the last offset of each key in the segments that are new to compaction.
	latest map[[16]byte]int64
	// growth is what the command that is being planned adds to its segments.
	growth int
}

func keyOf(r *batch.Stored) [16]byte {
	hash := sha256.Sum256(r.Key)
	return [16]byte(hash[:16])
}

func (c *compaction) run(propose func(command.Command) error) error {
	segments := c.due()
	c.latest = make(map[[16]byte]int64)
	for i, s := range segments {
		if len(c.latest) >= maxKeys {
			segments = segments[:i]
			break
		}
		if s.Revision == 0 {
			if err := c.scan(s, c.noteKeys); err != nil {
				return err
			}
		}
	}
	// In order, so that a tombstone goes only after the records that it deletes.
	for len(segments) > 0 {
		cmd, err := c.plan(segments)
		if err == nil && (len(cmd.Drop)+len(cmd.Replaced) > 0 || len(cmd.Bases) > 1 || segments[0].Revision == 0) {
			err = propose(cmd)
		}
		if err != nil {
			return err
		}
		segments = segments[len(cmd.Bases):]
	}
	return nil
}

// due returns the segments that may be compacted, if a pass is worth making. The
// last is never among them, so a log keeps its last record.
func (c *compaction) due() []partlog.Segment {
	segments, lag := c.log.Segments(), c.topic.Number("min.compaction.lag.ms")
	segments = segments[:max(len(segments)-1, 0)]
	if young := slices.IndexFunc(segments, func(s partlog.Segment) bool {
		return s.Revision == 0 && (c.now-s.LastAppend < lag || s.Next > c.below)
	}); young >= 0 {
		segments = segments[:young]
	}
	fresh := slices.DeleteFunc(slices.Clone(segments), func(s partlog.Segment) bool { return s.Revision > 0 })
	ratio, _ := strconv.ParseFloat(c.topic.Config("min.cleanable.dirty.ratio"), 64)
	overdue := len(fresh) > 0 && (float64(sizeOf(fresh)) >= ratio*float64(sizeOf(segments)) || c.now-fresh[0].FirstAppend > c.topic.Number("max.compaction.lag.ms"))
	if !overdue && !slices.ContainsFunc(segments, c.tombstonesHaveExpired) {
		return nil
	}
	return segments
}

// tombstonesHaveExpired counts from when compaction first met them: a reader that
// began before then may hold what they delete.
func (c *compaction) tombstonesHaveExpired(s partlog.Segment) bool {
	return s.Tombstones.To != 0 && c.now-max(s.Tombstones.To, c.restoredAt) > c.topic.Number("delete.retention.ms")
}

func (c *compaction) scan(s partlog.Segment, visit func(batch.Batch) error) error {
	return partlog.Scan(s.Path(c.log.Dir()), s, visit)
}

func (c *compaction) noteKeys(b batch.Batch) error {
	return b.Each(func(r *batch.Stored) bool {
		if r.Key != nil {
			c.latest[keyOf(r)] = r.Offset
		}
		return true
	})
}

// plan joins the first segment with as many more as fit.
func (c *compaction) plan(segments []partlog.Segment) (*command.Compact, error) {
	cmd, bytes := &command.Compact{Log: c.id, Guard: c.guard}, int64(0)
	c.growth = 0
	for _, s := range segments[:min(len(segments), maxJoined)] {
		met := s.Tombstones
		if s.Revision == 0 {
			met = partlog.Span{From: c.now, To: c.now}
		}
		// Joining old tombstones with ever newer ones would keep them for good.
		spread := cmd.TombstonesTo != 0 && met.To-cmd.TombstonesFrom > c.topic.Number("delete.retention.ms")/2
		if bytes += s.Size; len(cmd.Bases) > 0 && (bytes > compactedSegmentBytes || spread) {
			break
		}
		cmd.Bases, cmd.Revisions = append(cmd.Bases, s.Base), append(cmd.Revisions, s.Revision)
		expired := c.tombstonesHaveExpired(s)
		stays := func(r *batch.Stored) bool {
			// A record from before the topic was compacted may have no key.
			if r.Key != nil && (c.latest[keyOf(r)] > r.Offset || r.Value == nil && expired) {
				return false
			}
			if r.Key != nil && r.Value == nil {
				cmd.TombstonesFrom, cmd.TombstonesTo = cmp.Or(cmd.TombstonesFrom, met.From), max(cmd.TombstonesTo, met.To)
			}
			return true
		}
		if err := c.scan(s, func(b batch.Batch) error { return c.planBatch(cmd, b, stays) }); err != nil {
			return nil, err
		}
	}
	return cmd, nil
}

func (c *compaction) planBatch(cmd *command.Compact, b batch.Batch, stays func(*batch.Stored) bool) error {
	if b.IsCompressed() {
		kept, err := b.Filter(stays)
		if !slices.Equal(kept, b) {
			cmd.Replaced, cmd.Replacements = append(cmd.Replaced, b.Base()), append(cmd.Replacements, string(kept))
		}
		if c.growth += len(kept) - len(b); c.growth > limits.RequestBytes {
			return errUnpacks
		}
		return err
	}
	return b.Each(func(r *batch.Stored) bool {
		switch last := len(cmd.Drop) - 1; {
		case stays(r):
		case last >= 0 && cmd.Drop[last] == r.Offset:
			cmd.Drop[last]++
		default:
			cmd.Drop = append(cmd.Drop, r.Offset, r.Offset+1)
		}
		return true
	})
}
