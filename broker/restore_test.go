package broker_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

const (
	memosSchema = `{tables: {memos: {commitOrdered: true, softDelete: true}}}`
	memos       = client.Table[client.Fields]("memos")
)

func writeMemo(t *testing.T, c *testcluster.Cluster, id string) client.Commit {
	t.Helper()
	return testkit.Must(c.Client.Write(testkit.Context(t), "", memos.Insert(id, nil)))(t)
}

// storedAt is a consumer.Store with a position on shard 0.
type storedAt seq.Seq

func (s storedAt) Load(_ context.Context, shard int) (consumer.Position, bool, error) {
	return consumer.Position{Seq: seq.Seq(s)}, shard == 0, nil
}

func (storedAt) Save(context.Context, int, consumer.Position, consumer.Position) error { return nil }

// readers are the ways to get the ids of the next n memos after a commit.
var readers = map[string]func(t *testing.T, c *testcluster.Cluster, after seq.Seq, n int) ([]string, error){
	"changes": func(t *testing.T, c *testcluster.Cluster, after seq.Seq, _ int) ([]string, error) {
		page, err := memos.Changes(testkit.Context(t), c.Client, client.Feed{After: after})
		return idsOf(page.Rows), err
	},
	"query": func(t *testing.T, c *testcluster.Cluster, after seq.Seq, _ int) ([]string, error) {
		page, err := memos.Query(testkit.Context(t), c.Client, client.Query{Where: client.Gt("_commitSeq", after), OrderBy: []client.Order{client.Asc("_commitSeq")}})
		return idsOf(page.Rows), err
	},
	"consumer": func(t *testing.T, c *testcluster.Cluster, after seq.Seq, n int) (ids []string, _ error) {
		ctx, stop := context.WithCancel(testkit.Context(t))
		defer stop()
		err := consumer.Run(ctx, c.Client, consumer.Config{Store: storedAt(after), Logger: testkit.Logger(t)}, func(_ context.Context, commit consumer.Commit) error {
			if ids = append(ids, commit.Changes[0].ID); len(ids) >= n {
				stop()
			}
			return nil
		})
		return ids, err
	},
	"kafka": func(t *testing.T, c *testcluster.Cluster, after seq.Seq, n int) ([]string, error) {
		kafka := consumeAt(t, c, "seqstream.changes", int64(after))
		defer kafka.Close()
		ids, err := pollKeys(t, kafka, n)
		if errors.Is(err, kerr.PolicyViolation) {
			err = client.ErrCursorLost
		}
		return ids, err
	},
}

func idsOf(rows []client.Row[client.Fields]) (ids []string) {
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

// consumeAt returns a client that jumps where it is told to, as most do.
func consumeAt(t *testing.T, c *testcluster.Cluster, topic string, offset int64) *kgo.Client {
	return testcluster.Kafka(t, c.Kafka, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(offset)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.FetchMaxWait(100*time.Millisecond))
}

func pollKeys(t *testing.T, kafka *kgo.Client, n int) (keys []string, _ error) {
	for ctx := testkit.Context(t); len(keys) < max(n, 1); {
		fetches := kafka.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return keys, err
		}
		for record := range fetches.RecordsAll() {
			keys = append(keys, string(record.Key))
		}
	}
	return keys, nil
}

func wantAfter(t *testing.T, c *testcluster.Cluster, after seq.Seq, want ...string) {
	t.Helper()
	for name, read := range readers {
		if got, err := read(t, c, after, len(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s after %d: got %v and %v, want %v", name, after, got, err, want)
		}
	}
}

func wantLost(t *testing.T, c *testcluster.Cluster, after seq.Seq) {
	t.Helper()
	for name, read := range readers {
		if got, err := read(t, c, after, 0); !errors.Is(err, client.ErrCursorLost) {
			t.Errorf("%s after %d: got %v and %v, want a lost cursor", name, after, got, err)
		}
	}
}

func TestRestoreIssuesNothingTwiceAndFailsLostCursors(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, memosSchema)
	writeMemo(t, c, "a")
	kept := writeMemo(t, c, "b")
	backup := backUp(t, c)
	lost := writeMemo(t, c, "lost")
	writeMemo(t, c, "lost too")
	paging := client.Query{OrderBy: []client.Order{client.Asc("_commitSeq")}, Limit: 3}
	paging.Cursor = testkit.Must(memos.Query(testkit.Context(t), c.Client, paging))(t).Next
	c.Wipe(1)

	first, _ := restore(t, backup)
	wantLost(t, first, lost.Seq) // before the first write too
	lostLater := writeMemo(t, first, "lost later")
	if _, err := memos.Query(testkit.Context(t), first.Client, paging); !errors.Is(err, client.ErrCursorLost) {
		t.Errorf("a query's cursor from lost history: %v", err)
	}
	first.Wipe(1)

	second, _ := restore(t, backup)
	afterGap := writeMemo(t, second, "c")
	backup = backUp(t, second)
	lostLast := writeMemo(t, second, "lost last")
	second.Wipe(1)

	third, restored := restore(t, backup)
	third.Restart()
	last := writeMemo(t, third, "d")
	commits := []client.Commit{kept, lost, lostLater, afterGap, lostLast, last}
	for i, commit := range commits[1:] {
		if commit.Seq <= commits[i].Seq || commit.Ts <= commits[i].Ts || commit.Seq >= 1<<53 {
			t.Errorf("commit %+v follows %+v", commit, commits[i])
		}
	}
	if gap := restored.Shards[0]; gap.CommitSeq != afterGap.Seq || gap.ResumesAt+1 != last.Seq {
		t.Errorf("the restore reported %+v, between the commits %d and %d", gap, afterGap.Seq, last.Seq)
	}
	wantAfter(t, third, 0, "a", "b", "c", "d")
	wantAfter(t, third, kept.Seq, "c", "d")
	wantAfter(t, third, afterGap.Seq, "d")
	for _, commit := range []client.Commit{lost, lostLater, lostLast} {
		wantLost(t, third, commit.Seq)
	}
}

func TestKafkaClientsThatOutliveARestore(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 1, memosSchema), testkit.Context(t)
	admin, producer := createTopic(t, c, "plain", 1, nil), testcluster.Kafka(t, c.Kafka)
	write := func(c *testcluster.Cluster, id string) {
		t.Helper()
		writeMemo(t, c, id)
		testkit.Check(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "plain", Key: []byte(id)}).FirstErr())
	}
	epoch := func() int32 { return testkit.Must(admin.ListEndOffsets(ctx, "memos"))(t)["memos"][0].LeaderEpoch }
	write(c, "kept")
	var drained kadm.Offsets
	drained.AddOffset("memos", 0, 1, -1)
	testkit.Check(t, admin.CommitAllOffsets(ctx, "drained", drained))
	backup := backUp(t, c)

	behind, ahead := make(map[string]*kgo.Client), make(map[string]*kgo.Client)
	for _, topic := range []string{"memos", "plain"} {
		behind[topic], ahead[topic] = consumeAt(t, c, topic, 0), consumeAt(t, c, topic, 0)
		testkit.Must(pollKeys(t, behind[topic], 1))(t)
		behind[topic].PauseFetchTopics(topic)
	}
	c.Restart() // the lost history has epochs of its own
	write(c, "lost")
	createTopic(t, c, "later", 1, nil)
	for _, kafka := range ahead {
		testkit.Must(pollKeys(t, kafka, 2))(t)
	}
	lostEpoch := epoch()
	c.Wipe(1)

	r, restored := restore(t, backup, c.Kafka...)
	if got := epoch(); got <= lostEpoch {
		t.Errorf("epoch %d follows %d", got, lostEpoch)
	}
	if lag := testkit.Must(admin.Lag(ctx, "drained"))(t)["drained"].Lag["memos"][0]; lag.Lag != 0 || lag.Commit.At != 1 {
		t.Errorf("the drained group is at %d, with a lag of %d", lag.Commit.At, lag.Lag)
	}
	for topic, kafka := range ahead {
		if keys, err := pollKeys(t, kafka, 1); !errors.Is(err, kerr.PolicyViolation) {
			t.Errorf("%s, from lost history: %v and %v", topic, keys, err)
		}
	}
	write(r, "new")
	for topic, kafka := range behind {
		kafka.ResumeFetchTopics(topic)
		if keys, err := pollKeys(t, kafka, 1); err != nil || !slices.Equal(keys, []string{"new"}) {
			t.Errorf("%s, from the backup's end: %v and %v", topic, keys, err)
		}
	}
	createTopic(t, r, "later", 1, nil)
	for range 2 {
		if keys, err := pollKeys(t, consumeAt(t, r, "later", 1), 1); !errors.Is(err, kerr.PolicyViolation) {
			t.Errorf("from a topic that only the lost cluster had: %v and %v", keys, err)
		}
		r.Restart()
	}
	if end := testcluster.Ends(t, producer, "later")[0]; end < int64(restored.Shards[0].ResumesAt) {
		t.Errorf("a topic that the lost cluster had too starts at %d", end)
	}
}

// withTail gives shard 0 an entry for each id, of which the last is doubtful.
func withTail(t *testing.T, backup []byte, ids ...string) []byte {
	var out bytes.Buffer
	r := testkit.Must(backupfile.NewReader(bytes.NewReader(backup)))(t)
	w := testkit.Must(backupfile.NewWriter(&out, r.Manifest))(t)
	testkit.Check(t, r.Each(func(s backupfile.Shard) error {
		if s.ID == 0 {
			s.Entries = len(ids)
		}
		testkit.Check(t, w.Shard(s))
		_, err := io.Copy(w, r)
		for i, id := range ids[:s.Entries] {
			insert := command.Encode(&command.Mutation{Ops: []command.Op{{Target: "memos", ID: id, Doc: "{}"}}})
			testkit.Check(t, w.Entry(backupfile.Entry{Index: uint64(1000 + i), Term: 9, Doubtful: i == len(ids)-1, Data: command.EncodeEntry(1, [][]byte{insert})}))
		}
		return err
	}))
	testkit.Check(t, w.End())
	return out.Bytes()
}

func TestDoubtfulWriteIsKeptUnderANewNumber(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, memosSchema)
	r, _ := restore(t, withTail(t, backUp(t, c), "committed", "doubtful"))
	wantAfter(t, r, 0, "committed", "doubtful")
	wantAfter(t, r, 1, "doubtful")
	wantLost(t, r, 2)
}
