package history

import (
	"fmt"
	"hash/crc32"

	"example.com/seqstream/seq"
)

// Recovers is not one of the guarantees, but they would be easy to keep without it.
const Recovers = "recovers"

// Verdict is what one checker found.
type Verdict struct {
	Guarantee  string `json:"guarantee"`
	Checks     int    `json:"checks"`
	Violations int    `json:"violations"`
	// Evidence is the first violation, with only what it takes to see it.
	Evidence string `json:"evidence,omitzero"`
}

// require builds its evidence only on a failure.
func (v *Verdict) require(holds bool, evidence func() string) {
	if v.Checks++; holds {
		return
	}
	if v.Violations++; v.Violations == 1 {
		v.Evidence = evidence()
	}
}

// Check gives a verdict on each guarantee.
func Check(h *History) (verdicts []Verdict) {
	c := newChecker(h)
	for _, g := range []struct {
		name  string
		check func(*Verdict)
	}{
		{"durable", c.durable}, {"atomic", c.atomic}, {"serializable", c.serializable}, {"ordered", c.ordered}, {"complete", c.complete},
		{"timestamped", c.timestamped}, {"once", c.once}, {"aligned", c.aligned}, {"loud", c.loud},
		{Recovers, func(v *Verdict) { v.Checks = len(h.Faults) }},
	} {
		v := Verdict{Guarantee: g.name}
		g.check(&v)
		for _, incident := range h.Incidents {
			if incident.Guarantee == g.name {
				v.require(false, func() string { return fmt.Sprintf("at %v, %s", incident.At, incident.What) })
			}
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// ShapeOf stands for a record in a sum that no order changes.
func ShapeOf(table, key string, deleted bool) uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, table, " ", key, " ", deleted))
}

// commit is a run of records in seqstream.changes that have one _commitSeq.
type commit struct {
	shard   int
	seq     seq.Seq
	ts      seq.Timestamp
	write   int
	records []Record
}

func (c *commit) String() string {
	return fmt.Sprintf("commit %d of shard %d (write %d, timestamp %d, %d records from offset %d)", c.seq, c.shard, c.write, c.ts, len(c.records), c.records[0].Offset)
}

// checker is a history with its lookups.
type checker struct {
	*History
	// commits is by shard, and first has the first of each write.
	commits [][]*commit
	first   map[int]*commit
	writes  map[int]*Write
	logs    map[Partition]*Log
	// due has what seqstream.changes says that each table's topic was given, by offset.
	due map[Partition][]*Record
}

func newChecker(h *History) *checker {
	c := &checker{h, make([][]*commit, len(h.Changes)), make(map[int]*commit), make(map[int]*Write), make(map[Partition]*Log), make(map[Partition][]*Record)}
	for i := range h.Writes {
		c.writes[h.Writes[i].ID] = &h.Writes[i]
	}
	for i := range h.Topics {
		c.logs[h.Topics[i].Partition] = &h.Topics[i]
	}
	for shard := range h.Changes {
		c.logs[h.Changes[shard].Partition] = &h.Changes[shard]
		for rest := h.Changes[shard].Records; len(rest) > 0; {
			next := c.takeCommit(shard, rest)
			if c.commits[shard], rest = append(c.commits[shard], next), rest[len(next.records):]; c.first[next.write] == nil {
				c.first[next.write] = next
			}
		}
	}
	return c
}

func (c *checker) takeCommit(shard int, records []Record) *commit {
	next := &commit{shard: shard, seq: records[0].Seq, ts: records[0].Ts}
	for i := 0; i < len(records) && records[i].Seq == next.seq; i++ {
		r, topic := &records[i], Partition{records[i].Table, shard}
		if next.records, c.due[topic] = records[:i+1], append(c.due[topic], r); !r.Deleted { // that has the row's last document
			next.write = r.Write
		}
	}
	return next
}

// inOrder yields each commit with the one before it on its shard, or nil.
func (c *checker) inOrder(yield func(previous, next *commit) bool) {
	for _, commits := range c.commits {
		var previous *commit
		for _, next := range commits {
			if !yield(previous, next) {
				return
			}
			previous = next
		}
	}
}

// acknowledged yields each such write with its commit, or nil.
func (c *checker) acknowledged(yield func(*Write, *commit) bool) {
	for i := range c.Writes {
		if w := &c.Writes[i]; w.Outcome == Acknowledged && !yield(w, c.first[w.ID]) {
			return
		}
	}
}
