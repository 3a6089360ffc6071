package store

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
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

// lead commits a random log on a replica that nothing disturbs.
func lead(t *testing.T, random *rand.Rand) (*replica, [][]command.Outcome) {
	r := newReplica(t)
	r.applySchema(replaySchemas[0])
	outcomes := make([][]command.Outcome, 150)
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
		default:
			commands := make([]command.Command, random.IntN(12))
			for i := range commands {
				commands[i] = randomMutation(random)
			}
			got := r.commit(commands...)
			outcomes[len(r.log)-1] = got
		}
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
			if got, want := follower.digest(), leader.digest(); got != want || leader.Status().CommitSeq == 0 {
				t.Errorf("the digests are %s and %s, at _commitSeq %d", got, want, leader.Status().CommitSeq)
			}
		})
	}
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
