package integration

// Each checker carries the name of a guarantee in docs/guarantees.md.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/seq"
)

// record is what a client read from seqstream.changes.
type record struct {
	offset     int64
	key, value string
	commit     seq.Seq
	ts         seq.Timestamp
	row, rows  int
}

// feed holds each shard's records, in the order they were read.
type feed [4][]record

func (f *feed) add(shard int32, offset int64, key, value string, header func(name string) string) {
	commit, _ := strconv.ParseInt(header("commitSeq"), 10, 64)
	ts, _ := strconv.ParseInt(header("commitTs"), 10, 64)
	r := record{offset: offset, key: key, value: value, commit: seq.Seq(commit), ts: seq.Timestamp(ts)}
	_, _ = fmt.Sscanf(header("row"), "%d/%d", &r.row, &r.rows) // the checkers refuse zeros
	f[shard] = append(f[shard], r)
}

func (f *feed) addKafka(records []*kgo.Record) {
	for _, r := range records {
		f.add(r.Partition, r.Offset, string(r.Key), string(r.Value), func(name string) string { return testcluster.Header(r, name) })
	}
}

func (f *feed) size() int { return len(slices.Concat(f[:]...)) }

func (f *feed) equal(other *feed) bool { return slices.EqualFunc(f[:], other[:], slices.Equal) }

// read returns all of seqstream.changes, through franz-go.
func (c *cluster) read() *feed {
	f := new(feed)
	f.addKafka(slices.Concat(testcluster.Read(c.tb, c.kafka, "seqstream.changes")...))
	return f
}

// ack is an acknowledged mutation, with the keys of its records in order.
type ack struct {
	client.Commit
	keys []string
}

// history is what writers were told, and what a reader saw. No key is written twice.
type history struct {
	acks []ack
	feed *feed
}

var checkers = map[string]func(history) error{
	"durable": history.durable, "once": history.once, "aligned": history.aligned, "timestamped": history.timestamped,
}

func (h history) check(tb testing.TB) {
	tb.Helper()
	for name, checker := range checkers {
		if err := checker(h); err != nil {
			tb.Errorf("%s: %v", name, err)
		}
	}
}

func (h history) durable() error {
	for _, a := range h.acks {
		records := h.feed[a.Shard]
		for i, key := range a.keys {
			if at := int(a.Seq) - len(a.keys) + i; at >= len(records) || records[at].key != key || records[at].commit != a.Seq || records[at].ts != a.Ts {
				return fmt.Errorf("%s was acknowledged as %+v, and is not at offset %d", key, a.Commit, at)
			}
		}
	}
	return nil
}

func (h history) once() error {
	seen := make(map[string]bool)
	for shard, records := range h.feed {
		for i, r := range records {
			if r.offset != int64(i) || seen[r.key] {
				return fmt.Errorf("record %d of shard %d is %+v", i, shard, r)
			}
			seen[r.key] = true
		}
	}
	return nil
}

// aligned also holds each commit to ending at offset _commitSeq - 1.
func (h history) aligned() error {
	for shard, records := range h.feed {
		previous := record{}
		for _, r := range records {
			continues := previous.row < previous.rows
			if r.offset != int64(r.commit)-1-int64(r.rows-r.row) || continues != (r.commit == previous.commit) || continues == (r.row == 1) {
				return fmt.Errorf("shard %d has %+v after %+v", shard, r, previous)
			}
			previous = r
		}
		if previous.row != previous.rows {
			return errors.New("a shard ends inside a commit")
		}
	}
	return nil
}

func (h history) timestamped() error {
	for shard, records := range h.feed {
		previous := record{}
		for _, r := range records {
			if r.ts < previous.ts || (r.ts == previous.ts) != (r.commit == previous.commit) {
				return fmt.Errorf("shard %d has %+v after %+v", shard, r, previous)
			}
			previous = r
		}
	}
	return nil
}

func TestEachCheckerCatchesItsFault(t *testing.T) {
	sound := func() history {
		return history{
			acks: []ack{{client.Commit{Seq: 2, Ts: 10}, []string{"a", "b"}}, {client.Commit{Seq: 3, Ts: 11}, []string{"c"}}},
			feed: &feed{{{0, "a", "", 2, 10, 1, 2}, {1, "b", "", 2, 10, 2, 2}, {2, "c", "", 3, 11, 1, 1}}},
		}
	}
	sound().check(t)
	for name, spoil := range map[string]func([]record) []record{
		"durable":     func(r []record) []record { return r[:2] },
		"once":        func(r []record) []record { return append(r, record{3, "c", "", 4, 12, 1, 1}) },
		"aligned":     func(r []record) []record { return append(r, record{3, "d", "", 5, 12, 1, 2}) },
		"timestamped": func(r []record) []record { return append(r, record{3, "d", "", 4, 11, 1, 1}) },
	} {
		h := sound()
		if h.feed[0] = spoil(h.feed[0]); checkers[name](h) == nil {
			t.Errorf("%s passed a history that breaks it", name)
		}
	}
}
