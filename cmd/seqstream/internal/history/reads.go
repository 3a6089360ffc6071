package history

// The guarantees that readers rely on.

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/seqstream/seq"
)

func (c *checker) complete(v *Verdict) {
	successors := make(map[*Record]*Record)
	for _, records := range c.due {
		latest := make(map[string]*Record)
		for _, r := range records {
			successors[latest[r.Key]], latest[r.Key] = r, r
		}
	}
	for i := range c.Pages {
		c.holdsItsRange(v, &c.Pages[i], successors)
	}
	var merged []*commit
	for shard, commits := range c.commits {
		merged = append(merged, commits...)
		delivers(v, fmt.Sprint("the stream of shard ", shard), slices.DeleteFunc(slices.Clone(c.Stream), func(d Delivery) bool { return d.Shard != shard }), commits)
	}
	slices.SortStableFunc(merged, func(a, b *commit) int { return cmp.Compare(a.ts, b.ts) })
	delivers(v, "the merged stream", c.Merged, merged)
}

// holdsItsRange requires each row that was written between a page's two cursors, unless a
// write that had begun by then has replaced it.
func (c *checker) holdsItsRange(v *Verdict, p *Page, successors map[*Record]*Record) {
	due := c.due[Partition{p.Table, p.Shard}]
	above := func(cursor seq.Seq) int {
		at, _ := slices.BinarySearchFunc(due, cursor+1, func(r *Record, n seq.Seq) int { return cmp.Compare(r.Seq, n) })
		return at
	}
	from, to, matched := above(p.After), above(max(p.After, p.Cursor)), 0
	for _, r := range due[from:to] {
		if slices.Contains(p.Rows, Row{r.Table, r.Key, r.Seq, r.Write}) {
			matched++
			continue
		}
		next := successors[r]
		v.require(next != nil && (next.Deleted || c.writes[next.Write] == nil || c.writes[next.Write].Began < p.Ended),
			func() string { return fmt.Sprintf("this page passes over %+v: %+v", *r, *p) })
	}
	v.require(matched == len(p.Rows) && p.Cursor >= p.After, func() string { return fmt.Sprintf("this page has a row that the log lacks, or goes back: %+v", *p) })
	if to < len(due) && !p.More && !due[to].Deleted {
		w := c.writes[due[to].Write]
		v.require(w == nil || w.Outcome != Acknowledged || w.Ended > p.Began, func() string {
			return fmt.Sprintf("this page ends before %+v, and says that it is the last: %+v", *w, *p)
		})
	}
}

func delivers(v *Verdict, stream string, got []Delivery, want []*commit) {
	for i, next := range want {
		if i == len(got) {
			v.require(false, func() string { return fmt.Sprintf("%s ends before %s", stream, next) })
			return
		}
		d := got[i]
		same := d.Shard == next.shard && d.Seq == next.seq && d.Ts == next.ts && d.Changes == len(next.records)
		if v.require(same, func() string { return fmt.Sprintf("%s gave %+v in place of %s", stream, d, next) }); !same {
			return // all that follows is out of step
		}
	}
	v.require(len(got) == len(want), func() string { return fmt.Sprintf("%s gave %+v, which is in no log", stream, got[len(want)]) })
}

func (c *checker) once(v *Verdict) {
	for _, next := range c.inOrder {
		w := c.writes[next.write]
		v.require(c.first[next.write] == next, func() string { return fmt.Sprintf("%s repeats %s", next, c.first[next.write]) })
		v.require(w != nil && w.Outcome != Refused, func() string { return fmt.Sprintf("%s was refused, or never sent: %+v", next, w) })
	}
	sent := make(map[int]Produced)
	for _, p := range c.Produced {
		sent[p.ID] = p
	}
	for _, log := range slices.Concat(c.Changes, c.Topics) {
		for i, r := range log.Records {
			v.require(log.Keeping != Whole || r.Offset == int64(i), func() string { return fmt.Sprintf("record %d of %s has offset %d", i, log.Partition, r.Offset) })
			v.require(!log.Ordinary || sent[r.Write].Partition == log.Partition && (i == 0 || log.Records[i-1].Write < r.Write),
				func() string {
					return fmt.Sprintf("%s has a record twice, out of order or unsent: %+v", log.Partition, log.Records[max(i-1, 0):i+1])
				})
		}
	}
	for _, reading := range c.Readings {
		c.sawTheLog(v, reading)
	}
}

func (c *checker) sawTheLog(v *Verdict, r Reading) {
	log, next := c.logs[r.Partition], int64(0)
	for _, seen := range r.Seen {
		final := log.at(seen.Offset)
		v.require(final != nil && final.Sum == seen.Sum, func() string {
			return fmt.Sprintf("%s was served %+v of %s, which now has %+v", r.Reader, seen, r.Partition, final)
		})
		v.require(seen.Offset == next || r.Repeats && seen.Offset < next, func() string {
			return fmt.Sprintf("%s was served offset %d of %s when %d was next", r.Reader, seen.Offset, r.Partition, next)
		})
		next = max(next, seen.Offset+1)
	}
	v.require(log != nil && next >= int64(len(log.Records)), func() string { return fmt.Sprintf("%s never got offset %d of %s", r.Reader, next, r.Partition) })
}

func (c *checker) aligned(v *Verdict) {
	for _, next := range c.inOrder {
		for i, r := range next.records {
			v.require(r.Row == i+1 && r.Rows == len(next.records), func() string { return fmt.Sprintf("%s has row %d/%d in place %d", next, r.Row, r.Rows, i+1) })
		}
	}
	for _, log := range slices.Concat(c.Changes, c.Topics) {
		if log.Ordinary || log.Keeping == Compacted {
			continue
		}
		seqAt, end := func(offset int64) seq.Seq { return log.Records[offset].Seq }, len(log.Records)
		if due := c.due[log.Partition]; due != nil { // which also has what was trimmed
			seqAt, end = func(offset int64) seq.Seq { return due[offset].Seq }, len(due)
		}
		for _, cut := range log.Cuts {
			v.require(cut <= 0 || cut == int64(end) || cut < int64(end) && seqAt(cut-1) != seqAt(cut), func() string {
				return fmt.Sprintf("a batch, a watermark or the start of %s was at offset %d, which is inside a commit or past the end, %d", log.Partition, cut, end)
			})
		}
	}
}

func (c *checker) loud(v *Verdict) {
	for _, p := range c.Probes {
		v.require(p.Loud, func() string { return fmt.Sprintf("%s got %s", p.Asked, p.Answer) })
	}
}
