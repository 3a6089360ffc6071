package store

// The topics here say again, in other shapes, what seqstream.changes says. They
// do not count towards _commitSeq.

import (
	"cmp"
	"strconv"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/debezium"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/seq"
)

var envelopeOps = map[string]string{"insert": "c", "update": "u", "delete": "d", "read": "r"}

func (m *mutation) publishEnvelopes(commit seq.Seq) *api.Error {
	event := debezium.Change{Shard: m.shard.id, Seq: commit, Ts: m.ts}
	var table *catalog.Table
	var bytes int
	for _, c := range m.changes {
		// To these readers a soft-deleted row has gone, and must not go twice.
		if c.table.Envelope == nil || !c.before.live() && !c.after.live() {
			continue
		}
		if c.table != table {
			table, event.InTable = c.table, 0
		}
		event.InCommit++
		event.InTable++
		event.Op = envelopeOps[c.op()]
		event.Before, event.After = c.images()
		r := record{topic: table.DebeziumTopic}
		r.Key, r.Value = table.Envelope.Key(c.after.ID, cmp.Or(c.after.Doc, c.before.Doc)), table.Envelope.Value(&event)
		if bytes += 2*len(r.Key) + len(r.Value); bytes > limits.EnvelopeBytes {
			return api.Errorf(api.TooLarge, "a mutation's Debezium records have at most %d bytes; split it", limits.EnvelopeBytes)
		}
		m.derive(r, table.Name, c.op())
		if !c.after.live() {
			r.Value, r.NullValue = "", true
			m.derive(r, table.Name, c.op())
		}
	}
	return nil
}

func (c *change) images() (before, after string) {
	old := c.before
	if c.purged {
		old = old.bare(c.table)
	}
	if old.live() && !c.republished {
		before = string(old.render(c.table))
	}
	if c.after.live() {
		after = string(c.after.render(c.table))
	}
	return before, after
}

func (m *mutation) derive(r record, table, op string) {
	r.Headers, r.TimeMillis = m.headers(table, op), m.ts.Time().UnixMilli()
	m.fx.records = append(m.fx.records, r)
}

func (m *mutation) publishCommit(commit seq.Seq) *api.Error {
	if !m.before.active.Schema.CommitsTopic {
		return nil
	}
	if m.before.isDroppingTopic(catalog.CommitsTopic) {
		return api.Errorf(api.Unavailable, "a schema change in progress is dropping %s", catalog.CommitsTopic)
	}
	var ids []string
	for _, c := range m.changes {
		if c.table.CommitOrdered {
			ids = append(ids, c.after.ID)
		}
	}
	var changes []byte
	for i := range m.fx.records {
		if r := &m.fx.records[i]; r.topic == catalog.ChangesTopicID {
			id := r.Key
			if len(ids) > 0 { // the rows come first
				id, ids = ids[0], ids[1:]
			}
			changes = append(append(changes, ','), describeChange(r, id)...)
		}
	}
	var value document.Object
	value.Add("shard", strconv.Itoa(m.shard.id))
	value.Add("commitSeq", strconv.FormatInt(int64(commit), 10))
	value.Add("commitTs", m.stamp)
	value.Add("changes", "["+string(changes[1:])+"]")
	r := record{topic: m.before.active.Topics[catalog.CommitsTopic]}
	r.Key, r.NullKey, r.Value = m.Scope.Key, m.Scope.Key == "", value.String()
	m.derive(r, catalog.CommitsTopic, "publish")
	return nil
}

func describeChange(r *record, id string) string {
	orNull := func(isNull bool, value string) string {
		if isNull {
			return "null"
		}
		return value
	}
	var change, headers document.Object
	change.Add("table", document.Quote(r.Headers[atTable].Value))
	change.Add("op", document.Quote(r.Headers[atOp].Value))
	change.Add("id", orNull(r.NullKey, document.Quote(id)))
	change.Add("doc", orNull(r.NullValue, r.Value))
	if given := r.Headers[atRow+1:]; len(given) > 0 {
		for _, h := range given {
			headers.Add(h.Name, document.Quote(h.Value))
		}
		change.Add("headers", headers.String())
	}
	return change.String()
}
