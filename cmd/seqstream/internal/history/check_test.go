package history

import (
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/seq"
)

var changes, table, feed = Partition{"changes", 0}, Partition{"t", 0}, Partition{"feed", 0}

// sound is a history that keeps every guarantee. Write 1 sets the rows a and b, 2 is
// refused, 3 sets a, and 4 deletes b and publishes, though its writer never hears so.
func sound() *History {
	record := func(offset int64, table, key string, write int, commit seq.Seq, row, rows int) Record {
		ts := seq.Timestamp(100 * commit)
		return Record{Sighting{offset, uint32(offset)}, table, key, false, write, ts, commit, ts, row, rows}
	}
	records := []Record{record(0, "t", "a", 1, 2, 1, 2), record(1, "t", "b", 1, 2, 2, 2), record(2, "t", "a", 3, 3, 1, 1), record(3, "t", "b", 1, 5, 1, 2), record(4, "e", "", 4, 5, 2, 2)}
	records[3].Deleted = true
	deliveries := []Delivery{{20, 0, 2, 200, 2}, {41, 0, 3, 300, 1}, {60, 0, 5, 500, 2}}
	return &History{
		Writes: []Write{
			{Span{0, 10}, 1, Acknowledged, ShapeOf("t", "a", false) + ShapeOf("t", "b", false), 0, 2, 200},
			{Span: Span{11, 12}, ID: 2, Outcome: Refused},
			{Span{30, 40}, 3, Acknowledged, ShapeOf("t", "a", false), 0, 3, 300},
			{Span: Span{50, 51}, ID: 4, Outcome: Unknown, Shape: ShapeOf("t", "b", true) + ShapeOf("e", "", false)},
		},
		Produced: []Produced{{feed, 1, Acknowledged, 0}, {feed, 2, Unknown, -1}, {feed, 3, Acknowledged, 1}},
		Transactions: []Transaction{
			{Span: Span{0, 10}, Wrote: Cells{5, 6}},
			{Span: Span{11, 12}, Low: 1, High: 100, Read: Cells{5, 6}},
			{Span: Span{20, 30}, Low: 6, High: 100, Read: Cells{0, 6}, Wrote: Cells{0, Gone, 7}},
			{Span: Span{21, 31}, Low: 1, High: 100, Read: Cells{5, 6}},
			{Span: Span{40, 41}, Unknown: true, Wrote: Cells{9}},
			{Span: Span{50, 60}, Low: 1, High: 100, Read: Cells{5, 0, 7}},
		},
		Pages: []Page{
			{Span{15, 16}, "t", 0, 0, 2, false, []Row{{"t", "a", 2, 1}, {"t", "b", 2, 1}}},
			{Span{42, 43}, "t", 0, 0, 3, false, []Row{{"t", "b", 2, 1}, {"t", "a", 3, 3}}},
		},
		Readings: []Reading{
			{changes, "a reader", false, []Sighting{{0, 0}, {1, 1}, {2, 2}, {3, 3}, {4, 4}}},
			{table, "a group", true, []Sighting{{0, 0}, {1, 1}, {1, 1}, {2, 2}, {3, 3}}},
		},
		Stream: deliveries, Merged: slices.Clone(deliveries),
		Positions: []Position{{Acknowledged: 3, Sent: 4, Got: 4}},
		Probes:    []Probe{{Loud: true}},
		Faults:    []Fault{{Span: Span{25, 35}, Orphaned: []int{0}}},
		Changes:   []Log{{changes, false, Whole, records, []int64{0, 2, 5}}},
		Topics: []Log{
			{table, false, Whole, slices.Clone(records[:4]), []int64{3}},
			{feed, true, Whole, []Record{{Sighting: Sighting{Offset: 0}, Write: 1}, {Sighting: Sighting{Offset: 1}, Write: 3}}, nil},
		},
		Views:   []View{{"the table", []Row{{"t", "a", 3, 3}}}},
		Digests: []Digests{{0, map[int]string{1: "x", 2: "x"}}},
	}
}

func TestSoundHistoryPasses(t *testing.T) {
	for _, keeping := range []Keeping{Whole, Trimmed, Compacted} {
		h := sound()
		if h.Topics[0].Keeping = keeping; keeping != Whole {
			h.Topics[0].Records, h.Readings = h.Topics[0].Records[2:], h.Readings[:1]
		}
		for _, v := range Check(h) {
			if v.Violations > 0 || v.Checks == 0 {
				t.Errorf("with a topic that is %s: %+v", keeping, v)
			}
		}
	}
	if writes, consumers := sound().Outages(); !slices.Equal(writes, []Time{15}) || !slices.Equal(consumers, []Time{16}) {
		t.Errorf("the outages are %v and %v", writes, consumers)
	}
}

func TestEachCheckerFindsItsKindOfFault(t *testing.T) {
	for _, c := range []struct {
		guarantee, evidence string
		spoil               func(*History)
	}{
		{"durable", "in no log", func(h *History) { h.Writes[1].Outcome = Acknowledged }},
		{"durable", "acknowledged at offset 1", func(h *History) { h.Topics[1].Records = h.Topics[1].Records[:1] }},
		{"durable", "group's offset", func(h *History) { h.Positions[0].Got = 2 }},

		{"atomic", "not all of its write", func(h *History) { h.Writes[2].Shape += ShapeOf("t", "c", false) }},
		{"atomic", "not all of its write", func(h *History) { h.Changes[0].Records[0].Write = 3 }},
		{"atomic", "the log leaves", func(h *History) { h.Views[0].Rows[0] = Row{"t", "a", 2, 1} }},
		{"atomic", "the log leaves", func(h *History) { h.Views[0].Rows = append(h.Views[0].Rows, Row{"t", "b", 2, 1}) }},
		{"atomic", "the table lacks", func(h *History) { h.Views[0].Rows = nil }},
		{"atomic", "offset 3 of t/0", func(h *History) { h.Topics[0].Records = h.Topics[0].Records[:3] }},
		{"atomic", "offset 2 of t/0", func(h *History) { h.Topics[0].Keeping, h.Topics[0].Records = Compacted, h.Topics[0].Records[3:] }},
		{"atomic", "offset 1 of t/0", func(h *History) {
			h.Topics[0].Keeping, h.Topics[0].Records = Trimmed, slices.Delete(h.Topics[0].Records, 1, 2)
		}},
		{"atomic", "changes does not", func(h *History) { h.Topics[0].Records = h.Changes[0].Records }},

		{"serializable", "first 4 transactions", func(h *History) { h.Transactions[5].Read = Cells{5, 6} }},    // a stale read
		{"serializable", "first 3 transactions", func(h *History) { h.Transactions[3].Read = Cells{5, 6, 7} }}, // half a transaction
		{"serializable", "first 3 transactions", func(h *History) { h.Transactions[3].Wrote = Cells{8} }},      // a lost update
		{"serializable", "first 2 transactions", func(h *History) { h.Transactions[2].Read = Cells{} }},        // a phantom
		{"serializable", "later in the log", func(h *History) { h.Writes[0].Span = Span{45, 46} }},

		{"ordered", "follows", func(h *History) { h.Changes[0].Records[2].Seq = 1 }},
		{"ordered", "does not end just before", func(h *History) { h.Changes[0].Records[2].Seq, h.Writes[2].Seq = 4, 4 }},
		{"ordered", "acknowledged as", func(h *History) { h.Writes[2].Seq = 2 }},
		{"ordered", "replicas of shard 0 differ", func(h *History) { h.Digests[0].ByNode[3] = "y" }},

		{"complete", "passes over", func(h *History) { h.Pages[0].Rows = h.Pages[0].Rows[1:] }},
		{"complete", "passes over", func(h *History) { h.Pages[0].Cursor = 3 }},
		{"complete", "that the log lacks", func(h *History) { h.Pages[1].Rows = append(h.Pages[1].Rows, Row{"t", "c", 3, 2}) }},
		{"complete", "it is the last", func(h *History) { h.Pages[0].Span = Span{44, 45} }},
		{"complete", "shard 0 gave", func(h *History) { h.Stream = slices.Delete(h.Stream, 1, 2) }},
		{"complete", "shard 0 gave", func(h *History) { h.Stream[0].Changes = 1 }},
		{"complete", "merged stream gave", func(h *History) { slices.Reverse(h.Merged) }},
		{"complete", "merged stream ends", func(h *History) { h.Merged = h.Merged[:2] }},
		{"complete", "in no log", func(h *History) { h.Merged = append(h.Merged, Delivery{Seq: 6}) }},

		{"timestamped", "follows", func(h *History) { h.Changes[0].Records[2].Ts = 200 }},
		{"timestamped", "several timestamps", func(h *History) { h.Changes[0].Records[1].Stamp++ }},
		{"timestamped", "acknowledged as", func(h *History) { h.Writes[0].Ts++ }},

		{"once", "repeats", func(h *History) { h.Changes[0].Records[2].Write = 1 }},
		{"once", "was refused", func(h *History) { h.Writes[3].Outcome = Refused }},
		{"once", "has offset 2", func(h *History) { h.Topics[1].Records[1].Offset = 2 }},
		{"once", "a record twice", func(h *History) { h.Topics[1].Records[1].Write = 1 }},
		{"once", "which now has", func(h *History) { h.Readings[0].Seen[2].Sum++ }},
		{"once", "when 2 was next", func(h *History) { h.Readings[1].Seen = slices.Delete(h.Readings[1].Seen, 3, 4) }},
		{"once", "when 2 was next", func(h *History) { h.Readings[1].Repeats = false }},
		{"once", "never got offset 4", func(h *History) { h.Readings[0].Seen = h.Readings[0].Seen[:4] }},

		{"aligned", "in place 2", func(h *History) { h.Changes[0].Records[1].Row = 1 }},
		{"aligned", "changes/0 was at offset 4", func(h *History) { h.Changes[0].Cuts[1] = 4 }},
		{"aligned", "changes/0 was at offset 6", func(h *History) { h.Changes[0].Cuts[1] = 6 }},
		{"aligned", "t/0 was at offset 1", func(h *History) { h.Topics[0].Cuts[0] = 1 }},

		{"loud", "got records", func(h *History) { h.Probes[0] = Probe{"a fetch", "records", false} }},
		{Recovers, "node 1 stopped", func(h *History) { h.Incidents = []Incident{{0, Recovers, "node 1 stopped"}} }},
	} {
		h := sound()
		c.spoil(h)
		verdicts := Check(h)
		if v := verdicts[slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Guarantee == c.guarantee })]; v.Violations == 0 || !strings.Contains(v.Evidence, c.evidence) {
			t.Errorf("got %+v, want evidence with %q", v, c.evidence)
		}
	}
}
