package catalog

import (
	"cmp"
	"time"

	"example.com/seqstream/schema"
)

// Never is a span of milliseconds that does not end, and to which a time can be added.
const Never = 1 << 61

// Policy is a change topic's retention, with every default filled in. Apply reads
// it, so a default never changes.
type Policy struct {
	KeepMillis, MaxMillis int64
	HoldMillis, HoldBytes int64
	// Compact is what becomes of old records, in place of being trimmed.
	Compact bool
	// Resets allows Kafka's OFFSET_OUT_OF_RANGE.
	Resets bool
}

// Policy returns that of one of the catalog's topics.
func (c *Catalog) Policy(topic ID) Policy { return c.policies[topic] }

func (c *Catalog) linkPolicies() {
	c.policies = make(map[ID]Policy)
	shared := policyOf(c.Schema.Retention, schema.Retention{})
	add := func(topic ID, own schema.Retention, compact bool) {
		p := policyOf(own, c.Schema.Retention)
		p.Compact, shared.MaxMillis = compact, min(shared.MaxMillis, p.MaxMillis)
		c.policies[topic] = p
	}
	for _, t := range c.tables {
		if t.CommitOrdered {
			add(t.Topic, t.Retention, t.Compact)
		}
		if t.Envelope != nil {
			add(t.DebeziumTopic, t.Retention, false)
		}
	}
	for name, e := range c.Schema.Events {
		add(c.Topics[name], e.Retention, false)
	}
	shared.KeepMillis = min(shared.KeepMillis, shared.MaxMillis)
	if c.policies[ChangesTopicID] = shared; c.Schema.CommitsTopic {
		c.policies[c.Topics[CommitsTopic]] = shared
	}
}

func policyOf(own, defaults schema.Retention) Policy {
	const day = schema.Duration(24 * time.Hour)
	longest := millis(cmp.Or(own.Max, defaults.Max, schema.Forever))
	return Policy{
		KeepMillis: min(millis(cmp.Or(own.Keep, defaults.Keep, 7*day)), longest),
		MaxMillis:  longest,
		HoldMillis: millis(cmp.Or(own.HoldFor, defaults.HoldFor, 14*day)),
		HoldBytes:  int64(cmp.Or(own.HoldBytes, defaults.HoldBytes, 16<<30)),
		Resets:     cmp.Or(own.OnOverrun, defaults.OnOverrun) == "reset",
	}
}

func millis(d schema.Duration) int64 {
	if d == schema.Forever {
		return Never
	}
	return time.Duration(d).Milliseconds()
}

// SegmentMillis is the longest that one segment spans. Segments go whole, so it
// is also how late a record may go by KeepMillis, and how early by MaxMillis.
func (p Policy) SegmentMillis() int64 {
	return min(p.KeepMillis/4, p.MaxMillis/10, (24 * time.Hour).Milliseconds())
}
