package store

import (
	"slices"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// stepLimit bounds a background command, so that writes never wait long for one.
var stepLimit = kv.Cost{Bytes: 512 << 10, Entries: 1000}

// discard queues a prefix for sweeping. Nothing may be written under it again.
func (s *state) discard(prefix string) {
	keys := kv.Prefix(prefix)
	s.Garbage = append(slices.Clip(s.Garbage), keyRange{[]byte(keys.From), []byte(keys.To)})
}

func (s *state) expiring(before seq.Timestamp) kv.Range {
	// Log time bounds the range, since outcomes are still being queued there.
	return kv.Range{From: max(expiryPrefix, string(s.ExpireFrom)), To: expiryKey(max(0, min(before, s.Clock)), "")}
}

func (e evaluator) sweep(c *command.Sweep) command.Outcome {
	return command.Outcome{More: !e.expire(c.Before) || !e.collectGarbage()}
}

func (e evaluator) expire(before seq.Timestamp) (done bool) {
	for key := range e.view.Scan(e.before.expiring(before)) {
		if e.fx.cost.Exceeds(stepLimit) {
			return false
		}
		e.fx.state.ExpireFrom = []byte(key)
		e.fx.delete(key)
		// Every kind of outcome starts with the time of its last use.
		if used := seq.Timestamp(codec.NewReader(e.view.Get(outcomeKeyOf(key))).Int()); used < before {
			e.fx.delete(outcomeKeyOf(key))
		} else {
			e.fx.set(expiryKey(used, outcomeKeyOf(key)), present)
		}
	}
	return true
}

func (e evaluator) collectGarbage() (done bool) {
	read := 0
	for s := &e.fx.state; len(s.Garbage) > 0; s.Garbage = s.Garbage[1:] {
		for key, value := range e.view.Scan(kv.Range{From: string(s.Garbage[0].From), To: string(s.Garbage[0].To)}) {
			if e.fx.cost.Plus(kv.Cost{Bytes: read}).Exceeds(stepLimit) {
				s.Garbage = slices.Clone(s.Garbage)
				s.Garbage[0].From = []byte(key)
				return false
			}
			read += len(value)
			e.fx.delete(key)
		}
	}
	return true
}

// NeedsSweep reports whether a Sweep of what was last needed before the given
// time would find work.
func (s *Shard) NeedsSweep(before seq.Timestamp) (bool, error) {
	return read(s, func(r reader) (bool, error) {
		r.state.Clock = max(r.state.Clock, before) // the Sweep will bring its own clock
		for range r.view.Scan(r.state.expiring(before)) {
			return true, nil
		}
		return len(r.state.Garbage) > 0, nil
	})
}
