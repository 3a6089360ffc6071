package store

import (
	"cmp"
	"maps"
	"slices"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/fault"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store/internal/partlog"
)

type logs map[command.Log]*partlog.Log

// logs returns the partitions that the shard holds, in order.
func (s *state) logs(shard int) []command.Log {
	all := []command.Log{{Topic: topic.Offsets.ID}}
	for _, id := range s.active.Topics {
		all = append(all, command.Log{Topic: id})
	}
	for _, t := range s.topics.ByID {
		for partition := range t.Partitions {
			if t.ShardOf(partition) == shard {
				all = append(all, command.Log{Topic: t.ID, Partition: partition})
			}
		}
	}
	return slices.SortedFunc(slices.Values(all), func(a, b command.Log) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

// changeLogs opens the logs that next adds, and lets go of those it drops.
func (s *Shard) changeLogs(next *state) (err error) {
	kept, dropped := make(logs), maps.Clone(s.logs)
	for _, id := range next.logs(s.id) {
		delete(dropped, id)
		if kept[id] = s.logs[id]; kept[id] != nil {
			continue
		}
		if kept[id], err = partlog.Open(s.generation.logDir(id), next.Gaps.Floor(), nil); err != nil {
			return err
		}
		kept[id].SetGaps(next.gapsOfNewLog())
	}
	for id, log := range dropped {
		if err := log.Close(); err != nil {
			return err
		}
		// A sweep deletes these keys, so every replica must have the same ones,
		// whenever its last checkpoint was.
		changed, _ := log.TakeChanged()
		for _, segment := range changed {
			s.active.Set(segmentKey(id, segment.Base), segment.Encode())
		}
		s.unsealed.obsolete = append(s.unsealed.obsolete, log.Dir())
	}
	s.logs = kept
	return nil
}

// Apply rewrites a compacted topic's segments in one go, so they stay small.
const compactedSegmentBytes = 8 << 20

func (s *Shard) append(id command.Log, b batch.Batch, term uint64) error {
	s.active.Cost = s.active.Cost.Plus(segmentCost) // each batch may begin one
	roll := s.state.roll(id.Topic)
	roll.Bytes = min(roll.Bytes, s.db.options.SegmentBytes)
	err := s.logs[id].Append(b, Epoch(term), s.state.clockMillis(), roll)
	fault.Reach(fault.ApplyBatchAppended)
	return err
}

// roll keeps a segment from spanning much of its retention, which takes whole ones.
func (s *state) roll(id catalog.ID) partlog.Roll {
	t := s.topics.ByID[id]
	if t == nil {
		policy := s.active.Policy(id)
		roll := partlog.Roll{Bytes: max(policy.HoldBytes/4, 64<<10), Millis: policy.SegmentMillis()}
		if policy.Compact {
			roll.Bytes = min(roll.Bytes, compactedSegmentBytes)
		}
		return roll
	}
	roll := partlog.Roll{Bytes: t.Number("segment.bytes"), Millis: t.Number("segment.ms")}
	if t.Compacts() {
		roll = partlog.Roll{Bytes: min(roll.Bytes, compactedSegmentBytes), Millis: min(roll.Millis, t.Number("max.compaction.lag.ms"))}
	}
	if retention := t.Number("retention.ms"); t.Expires() && retention >= 0 {
		roll.Millis = min(roll.Millis, max(retention/4, 1000))
	}
	return roll
}

func (s *state) clockMillis() int64 { return s.Clock.Time().UnixMilli() }
