package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

func (e evaluator) changeTopics(c *command.Topics) command.Outcome {
	var delta topic.Delta
	if e.fx.fault = json.Unmarshal([]byte(c.Delta), &delta, json.RejectUnknownMembers(true)); e.fx.fault != nil {
		return command.Outcome{}
	}
	before, next := e.before.topics, e.before.topics.With(delta)
	if e.shard.id == route.Meta && (delta.After != before.Revision || slices.ContainsFunc(delta.Changed, e.before.inSchema)) || before.Revision < delta.After {
		return command.Outcome{Err: api.Errorf(api.Conflict, "the topics have changed meanwhile")}
	}
	if next == before {
		return command.Outcome{}
	}
	s := &e.fx.state
	s.topics, s.TopicsRevision, s.TopicsCreated = next, next.Revision, next.Created
	for _, t := range delta.Changed {
		encoded, err := json.Marshal(t, json.Deterministic(true))
		e.fx.fault = cmp.Or(e.fx.fault, err)
		e.fx.set(topicKey(t.ID), string(encoded))
	}
	for _, id := range before.IDs() {
		if next.ByID[id] == nil {
			e.fx.delete(topicKey(id))
			s.discard(topicLogsPrefix(id))
		}
	}
	return command.Outcome{}
}

// inSchema reports whether a change topic has t's name, or is about to.
func (s *state) inSchema(t *topic.Topic) bool {
	return Status{Catalog: s.active, Pending: s.pending}.InSchema(t.Name)
}

// InSchema reports whether a change topic has the name, or is about to.
func (s Status) InSchema(name string) bool {
	return name == topic.Offsets.Name || slices.ContainsFunc([]*catalog.Catalog{s.Catalog, s.Pending}, func(c *catalog.Catalog) bool {
		if c == nil {
			return false
		}
		_, taken := c.Topics[name]
		return taken
	})
}

// checkNamesAreFree refuses a catalog that would take an ordinary topic's name.
// Only the metadata group knows for sure which there are.
func (e evaluator) checkNamesAreFree(next *catalog.Catalog) *api.Error {
	for _, id := range e.before.topics.IDs() {
		name := e.before.topics.ByID[id].Name
		if _, taken := next.Topics[name]; taken && e.shard.id == route.Meta {
			return api.Errorf(api.Invalid, "there is an ordinary topic named %q; choose another name, or remove it with \"seqstream topic delete %s\"", name, name)
		}
	}
	return nil
}

func loadTopics(view *kv.View, s *state) {
	s.topics = &topic.Registry{Revision: s.TopicsRevision, Created: s.TopicsCreated, ByID: make(map[catalog.ID]*topic.Topic)}
	partitions := 0
	for key, stored := range view.Scan(kv.Prefix(topicsPrefix)) {
		t := new(topic.Topic)
		view.Fail(key, json.Unmarshal([]byte(stored), t, json.RejectUnknownMembers(true)))
		if partitions += int(t.Partitions); t.Shards < 1 || t.Partitions < 1 || partitions > limits.Partitions {
			view.Fail(key, errors.New("no topic has such partitions"))
		}
		s.topics.ByID[t.ID] = t
	}
}

// ordinaryLog returns nil for a log that has gone, or that only apply writes.
func (e evaluator) ordinaryLog(id command.Log) *partlog.Log {
	if e.before.topics.ByID[id.Topic] == nil {
		return nil
	}
	return e.shard.logs[id]
}

// guardedLog returns nil for a log that has gone, or if a fence has passed the guard.
func (e evaluator) guardedLog(id command.Log, guard command.Guard) *partlog.Log {
	if guard != 0 && guard != guardAfter(e.before.Fences) {
		return nil
	}
	return e.shard.logs[id]
}

func guardAfter(fences uint64) command.Guard { return command.Guard(fences + 1) }

func (s *state) compacts(id catalog.ID) bool {
	if t := s.topics.ByID[id]; t != nil {
		return t.Compacts()
	}
	return s.active.Policy(id).Compact
}

func logHasChanged() command.Outcome {
	return command.Outcome{Err: api.Errorf(api.Unavailable, "the partition has just been changed or deleted")}
}

// maxDroppedSegments keeps a trim's writes within a checkpoint.
const maxDroppedSegments = 10_000

func (e evaluator) trim(c *command.Trim) command.Outcome {
	log := e.guardedLog(c.Log, c.Guard)
	if log == nil {
		return logHasChanged()
	}
	start, end := log.Bounds()
	goal := min(c.Offset, end)
	if gap, inside := log.Gaps().Around(goal); inside { // the start must be a place to read from
		goal = gap.From
	}
	offset := max(goal, start)
	dropped := log.Below(offset)
	if len(dropped) > maxDroppedSegments {
		dropped = dropped[:maxDroppedSegments]
		offset = dropped[len(dropped)-1].Next
	}
	e.fx.set(logStartKey(c.Log), encodeOffset(offset))
	e.retire(c.Log, dropped, func() error { return log.Trim(offset) })
	return command.Outcome{Offset: offset, More: offset < goal}
}

func encodeOffset(offset int64) string {
	var w codec.Writer
	w.Int(offset)
	return string(w)
}

func (e evaluator) compact(c *command.Compact) command.Outcome {
	log := e.guardedLog(c.Log, c.Guard)
	if log == nil || !e.before.compacts(c.Topic) {
		return logHasChanged()
	}
	segments := log.Segments()
	from := slices.IndexFunc(segments, func(s partlog.Segment) bool { return s.Base == c.Bases[0] })
	if from < 0 || from+len(c.Bases) >= len(segments) {
		return logHasChanged()
	}
	inputs := segments[from : from+len(c.Bases)]
	for i, s := range inputs {
		if s.Base != c.Bases[i] || s.Revision != c.Revisions[i] {
			return logHasChanged()
		}
	}
	e.retire(c.Log, inputs, func() error {
		return log.Rewrite(from, from+len(inputs), partlog.Span{From: c.TombstonesFrom, To: c.TombstonesTo}, func(b batch.Batch) (batch.Batch, error) {
			return compacted(c, b)
		})
	})
	return command.Outcome{}
}

func compacted(c *command.Compact, b batch.Batch) (batch.Batch, error) {
	if !b.IsCompressed() {
		return b.Filter(func(r *batch.Stored) bool {
			bounds, _ := slices.BinarySearch(c.Drop, r.Offset+1) // those at or below the offset
			return bounds%2 == 0
		})
	}
	if at, found := slices.BinarySearch(c.Replaced, b.Base()); found {
		return batch.Batch(c.Replacements[at]), nil
	}
	return b, nil
}

// retire has change take segments out of their log. Their files stay until a
// checkpoint no longer names them.
func (e evaluator) retire(id command.Log, segments []partlog.Segment, change func() error) {
	for _, s := range segments {
		e.fx.delete(segmentKey(id, s.Base))
	}
	e.fx.then = func() error {
		e.shard.active.Cost = e.shard.active.Cost.Plus(segmentCost)
		for _, s := range segments {
			e.shard.unsealed.obsolete = append(e.shard.unsealed.obsolete, s.Path(e.shard.logs[id].Dir()))
		}
		if err := change(); err != nil {
			return fmt.Errorf("change the log in %s: %w", e.shard.logs[id].Dir(), err)
		}
		return nil
	}
}
