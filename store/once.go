package store

// A retry commits once because the shard remembers outcomes, in the same
// replicated state as the rows. An outcome is stored under the mutation's
// idempotency key, its session, or both, and expires by log time.

import (
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// remembered is a stored outcome.
type remembered struct {
	at seq.Timestamp
	// sessionSeq or fingerprint identifies the mutation.
	sessionSeq  uint64
	fingerprint string
	outcome     command.Outcome
}

func (e evaluator) mutateOnce(m *command.Mutation) command.Outcome {
	if m.Session.ID == "" {
		return e.mutateByKey(m)
	}
	key := sessionKey(m.Session.ID)
	last, known := recall(e.view, key)
	switch {
	case known && m.Session.Seq == last.sessionSeq:
		return last.outcome
	case known && m.Session.Seq < last.sessionSeq:
		return command.Outcome{Err: api.Errorf(api.Invalid, "session %q is past number %d", m.Session.ID, m.Session.Seq)}
	}
	outcome := e.mutateByKey(m)
	if outcome.Err == nil || !outcome.Err.Code.Passing() {
		e.remember(key, known, m, remembered{sessionSeq: m.Session.Seq, outcome: outcome})
	}
	return outcome
}

func (e evaluator) mutateByKey(m *command.Mutation) command.Outcome {
	if m.IdempotencyKey == "" {
		return e.mutate(m)
	}
	key := idempotencyKey(m.IdempotencyScope, m.IdempotencyKey)
	if first, known := recall(e.view, key); known {
		if first.fingerprint != m.Fingerprint {
			return command.Outcome{Err: api.Errorf(api.IdempotencyMismatch, "idempotency key %q was used with other ops", m.IdempotencyKey)}
		}
		return first.outcome
	}
	outcome := e.mutate(m)
	if outcome.Err == nil || spendsKey(outcome.Err.Code) {
		e.remember(key, false, m, remembered{fingerprint: m.Fingerprint, outcome: outcome})
	}
	return outcome
}

// spendsKey reports whether a refusal depends on the rows, so that a retry could
// otherwise succeed. Bad input spends no key, and can be mended and sent again.
func spendsKey(code api.Code) bool {
	return code == api.Exists || code == api.NotFound || code == api.ConditionFailed
}

func (e evaluator) remember(key string, known bool, m *command.Mutation, r remembered) {
	r.at = e.before.Clock
	if r.outcome.Err == nil && !r.outcome.Replayed {
		r.outcome.GeneratedIDs = m.GeneratedIDs()
	}
	e.fx.set(key, r.encode())
	if !known { // a sweep requeues a session that is still in use
		e.fx.set(expiryKey(r.at, key), present)
	}
}

// outcomeCost is the part of m's stored outcomes that grows with its ops.
func outcomeCost(m *command.Mutation) (cost kv.Cost) {
	for i := range m.Ops {
		if op := &m.Ops[i]; op.Generated {
			cost.Bytes += 2 * (1 + len(op.ID))
		}
	}
	return cost
}

func (r *remembered) encode() string {
	w := make(codec.Writer, 0, 96)
	w.Int(int64(r.at))
	w.Uint(r.sessionSeq)
	w.Text(r.fingerprint)
	if w.Bool(r.outcome.Err != nil); r.outcome.Err != nil {
		w.Text(string(r.outcome.Err.Code))
		w.Text(r.outcome.Err.Message)
	}
	w.Int(int64(r.outcome.Seq))
	w.Int(int64(r.outcome.Ts))
	w.Count(len(r.outcome.GeneratedIDs))
	for _, id := range r.outcome.GeneratedIDs {
		w.Text(id)
	}
	return string(w)
}

func recall(view *kv.View, key string) (r remembered, known bool) {
	stored := view.Get(key)
	if stored == "" {
		return r, false
	}
	in := codec.NewReader(stored)
	r = remembered{at: seq.Timestamp(in.Int()), sessionSeq: in.Uint(), fingerprint: in.Text()}
	if in.Bool() {
		r.outcome.Err = &api.Error{Code: api.Code(in.Text()), Message: in.Text()}
	}
	r.outcome.Replayed, r.outcome.Seq, r.outcome.Ts = true, seq.Seq(in.Int()), seq.Timestamp(in.Int())
	for range in.Count() {
		r.outcome.GeneratedIDs = append(r.outcome.GeneratedIDs, in.Text())
	}
	view.Fail(key, in.Finish())
	return r, true
}
