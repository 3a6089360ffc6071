package store

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
)

var seeds = flag.Int("seeds", 1, "how many seeds each property test runs")

var replaySchemas = []string{
	`{retention: 8s, commitsTopic: true, tables: {soft: {shardBy: k, commitOrdered: true, softDelete: true, debezium: true, indexes: {a: [n, _commitSeq]}},
		hard: {shardBy: k, commitOrdered: true, compact: true}, plain: {shardBy: k}}, events: {e: {}}}`,
	`{maxRetention: 20s, tables: {soft: {shardBy: k, commitOrdered: true, softDelete: true}, plain: {shardBy: k, commitOrdered: true, indexes: {u: {fields: [k, n], unique: true}}}}, events: {e: {}}}`,
	`{tables: {soft: {shardBy: k, commitOrdered: true, softDelete: true, debezium: {schema: true}, fields: {k: string, n: int64, pad: string}, indexes: {a: [n]}}, hard: {shardBy: k}}}`,
}

func randomMutation(random *rand.Rand) *command.Mutation {
	key := fmt.Sprint("k", random.IntN(3))
	m := sharded(key)
	switch random.IntN(4) {
	case 0:
		m.IdempotencyKey, m.Fingerprint = fmt.Sprint(random.IntN(200)), fmt.Sprint(random.IntN(2))
	case 1:
		m.Session = api.Session{ID: fmt.Sprint(random.IntN(50)), Seq: random.Uint64N(20)}
	}
	if random.IntN(20) == 0 {
		return sharded(key, op(command.Republish, "soft", fmt.Sprint(random.IntN(30)), ""))
	}
	for range 1 + random.IntN(3) {
		kinds := []command.Kind{command.Insert, command.Patch, command.Replace, command.Delete, command.Purge, command.Publish}
		next := op(command.Upsert, []string{"soft", "hard", "plain"}[random.IntN(3)], fmt.Sprint(random.IntN(30)), "")
		if random.IntN(2) == 0 {
			next.Kind = kinds[random.IntN(len(kinds))]
		}
		if next.Kind == command.Publish {
			next.Target = "e"
		}
		pad := random.IntN(100)
		if random.IntN(40) == 0 { // enough to end runs and seal layers inside entries
			pad = 700 << 10
		}
		next.Doc = fmt.Sprintf(`{"k":%q,"n":%d,"pad":%q}`, key, random.IntN(300), strings.Repeat("x", pad))
		m.Ops = append(m.Ops, next)
	}
	return m
}

// cleanedTopic makes an ordinary topic that is soon both compacted and trimmed.
func (r *replica) cleanedTopic() command.Log {
	return r.editTopic(topic.Create, "cleanup.policy=compact,delete", "segment.bytes=600", "retention.bytes=3000", "min.cleanable.dirty.ratio=0", "delete.retention.ms=10000")
}

func randomProduce(random *rand.Rand, log command.Log) *command.Produce {
	records := make([]batch.Record, 1+random.IntN(4))
	for i := range records {
		records[i] = batch.Record{Key: fmt.Sprint(random.IntN(40)), Value: strings.Repeat("v", random.IntN(300)), NullValue: random.IntN(6) == 0}
	}
	var from batch.Producer
	if random.IntN(3) == 0 { // new, in order, repeated or out of order
		from = batch.Producer{ID: 1 + random.Int64N(20), Epoch: 1, First: random.Int32N(4)}
	}
	sent := produce(log, from, records...)
	if random.IntN(3) == 0 {
		sent.Batch = batchtest.Gzipped(sent.Batch)
	}
	return sent
}

// lead commits a random log on a replica that nothing disturbs.
func lead(t *testing.T, random *rand.Rand) (*replica, [][]command.Outcome) {
	r := newReplica(t)
	r.applySchema(replaySchemas[0])
	log, outcomes := r.cleanedTopic(), make([][]command.Outcome, 180)
	for len(r.log) < len(outcomes) {
		r.now += seq.Timestamp(random.Int64N(3e9) - 1e9) // clocks also run backwards
		switch roll, changing := random.IntN(20), r.Status().Pending != nil; {
		case roll < 5 && changing:
			r.advanceSchema()
		case roll == 0:
			r.prepareSchema(replaySchemas[random.IntN(len(replaySchemas))], random.IntN(2) == 0)
		case roll == 1:
			r.commit(&command.Sweep{Before: r.now - 20e9}, &command.Watermark{Floor: r.now + 1e9})
		case roll == 2:
			r.expire()
		case roll == 3:
			r.clean()
		default:
			commands := make([]command.Command, random.IntN(12))
			for i := range commands {
				if commands[i] = randomMutation(random); random.IntN(4) == 0 {
					commands[i] = randomProduce(random, log)
				}
			}
			got := r.commit(commands...)
			outcomes[len(r.log)-1] = got
		}
	}
	r.clean()
	compacted := slices.ContainsFunc(r.log, func(e Entry) bool {
		return slices.ContainsFunc(e.Commands, func(c command.Command) bool { compact, is := c.(*command.Compact); return is && compact.Log == log })
	})
	if r.start(log) == 0 || !compacted {
		t.Fatal("the topic was not both trimmed and compacted")
	}
	return r, outcomes
}

// One log must give one state, whatever happens to the replica on the way.
func TestEveryReplicaOfALogIsIdentical(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			leader, outcomes := lead(t, random)
			follower := newReplica(t)
			for i, entry := range leader.log {
				if got := follower.follow(entry); i < len(outcomes) && outcomes[i] != nil && !reflect.DeepEqual(got, outcomes[i]) {
					t.Fatalf("entry %d gave %+v, and on the leader %+v", entry.Index, got, outcomes[i])
				}
				follower = disturb(follower, random)
			}
			follower.checkIndexes()
			if got, want := follower.digest(), leader.digest(); got != want || leader.Status().CommitSeq == 0 || follower.Status().Watermark != leader.Status().Watermark {
				t.Errorf("the digests are %s and %s, at _commitSeq %d", got, want, leader.Status().CommitSeq)
			}
		})
	}
}

// How a leader packs commands into entries decides where batches and segments end, and
// nothing that a reader sees. A compaction names segments, so it is left out.
func TestBatchingChangesNoDocumentAndNoOffset(t *testing.T) {
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 1))
		leader, _ := lead(t, random)
		whole, split := newReplica(t), newReplica(t)
		for _, entry := range leader.log {
			rest := slices.DeleteFunc(slices.Clone(entry.Commands), func(c command.Command) bool { _, is := c.(*command.Compact); return is })
			entry.Commands = rest
			want, got := whole.follow(entry), []command.Outcome{}
			for part := range slices.Chunk(rest, 1+random.IntN(3)) {
				entry.Index, entry.Commands = uint64(len(split.log)+1), part
				got = append(got, split.follow(entry)...)
			}
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: entry %d gave %+v, and in parts %+v", seed, len(whole.log), want, got)
			}
		}
		if !maps.Equal(whole.contents(), split.contents()) {
			t.Errorf("seed %d: the documents or the records differ", seed)
		}
	}
}

// contents hashes each key but those of the state and the logs, and each record by its offset.
func (r *replica) contents() map[string]uint32 {
	all, pinned := map[string]uint32{}, r.pin()
	defer pinned.Close()
	for key, value := range pinned.view.Scan(allKeys) {
		if key != stateKey && key[0] != segmentPrefix(command.Log{})[0] {
			all[key] = crc32.ChecksumIEEE([]byte(value))
		}
	}
	for log := range r.logs {
		for _, record := range r.records(log, r.start(log)) {
			all[fmt.Sprint(log, record.Offset)] = crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s %s", record.TimeMillis, record.Key, record.Value))
		}
	}
	return all
}

func disturb(r *replica, random *rand.Rand) *replica {
	switch random.IntN(50) {
	case 0, 1, 2, 3:
		testkit.Check(r.tb, r.Checkpoint())
	case 4:
		r.kill()
		r.replay()
	case 5:
		r.cutPower()
		r.replay()
	case 6: // the power goes in the middle of a checkpoint
		left := random.IntN(4)
		r.syncing.Lock()
		r.failSync = func() bool { left--; return left < 0 }
		r.syncing.Unlock()
		_ = r.Checkpoint()
		r.cutPower()
		r.failSync = nil
		r.replay()
	case 7:
		heir := newReplica(r.tb)
		testkit.Check(r.tb, heir.Install(bytes.NewReader(r.snapshot())))
		heir.log = r.log
		r.kill()
		heir.cutPower()
		heir.open()
		return heir
	}
	return r
}
