package broker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func flipAByte(t *testing.T, pattern string) {
	t.Helper()
	path := testkit.Must(filepath.Glob(pattern))(t)[0]
	content := testkit.Must(os.ReadFile(path))(t)
	content[len(content)/2] ^= 1
	testkit.Check(t, os.WriteFile(path, content, 0o600))
}

func checked(t *testing.T, c *testcluster.Cluster, shard int) client.ShardCheck {
	t.Helper()
	return testkit.Must(c.Client.CheckShard(t.Context(), shard))(t)
}

func TestDamagedReplicaIsRebuilt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, notesSchema, quick)
	writeNotes(t, c, "a", 40)
	if check := checked(t, c, 0); !check.Equal || len(check.Replicas) != 3 {
		t.Fatalf("%+v", check)
	}
	flipAByte(t, filepath.Join(c.Config(2).Dir, "store/topics/shard0/*/*/*"))
	if check := checked(t, c, 0); check.Equal || !strings.Contains(check.Replicas[1].Error, "damaged") {
		t.Errorf("the check missed a follower's damage: %+v", check)
	}
	testkit.Eventually(t, func() error {
		return map[bool]error{false: errors.New("the replicas differ")}[c.Healthy(3).Healthy && checked(t, c, 0).Equal]
	})

	// A leader's readers get their records from its successor.
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(c.Config(c.Leader(1)).Dir, "store/topics/shard1/*/*/*")))(t) {
		flipAByte(t, path)
	}
	wantRecords(t, c, 40)
	c.Healthy(3)
	testcluster.Agree(t, c.HTTP)
}

func TestRebuildOnRequestKeepsTheQuorum(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 3, notesSchema, quick), t.Context()
	writeNotes(t, c, "a", 20)
	identity := func() string {
		return string(testkit.Must(os.ReadFile(filepath.Join(c.Config(1).Dir, "node.json")))(t))
	}
	before := identity()
	if status := testkit.Must(c.Client.RebuildReplica(ctx, 0, 1))(t); status.Healthy {
		t.Error("the cluster is healthy at once")
	}
	if c.Healthy(3); identity() == before {
		t.Error("the new replica has the old one's name")
	}
	c.Stop(2)
	wantRefusal(t, refusal(c.Client.RebuildReplica(ctx, 0, 1)), "would cost shard 0 its quorum")
	wantRecords(t, c, 20)
}

func TestCondemnedNodeErasesItsDataOnlyOnceAdmitted(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, notesSchema, quick)
	writeNotes(t, c, "a", 20)
	for id := 1; id <= 3; id++ {
		c.Stop(id)
	}
	dir := testkit.Must(datadir.Open(c.Config(1).Dir, 1))(t)
	witness := filepath.Join(dir.StorePath(), "witness")
	testkit.Check(t, errors.Join(dir.Condemn(errors.New("a bad block")), dir.Close(), os.WriteFile(witness, nil, 0o600)))
	log := new(testkit.Buffer)
	c.Config(1).Peers, c.Config(1).Logger = nil, log.Logger()
	c.Resume(1)
	c.Resume(2)
	testkit.Eventually(t, func() error {
		return map[bool]error{false: errors.New("node 1 is not waiting")}[strings.Contains(log.String(), "waiting for the cluster")]
	})
	testkit.Must(os.Stat(witness))(t)

	c.Resume(3)
	c.Healthy(3)
	if _, err := os.Stat(witness); err == nil {
		t.Error("the old data is still there")
	}
	c.Stop(2)
	wantRecords(t, c, 20)
}

func TestTwoRebuildsAtOnceLeaveAQuorum(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, notesSchema, quick)
	writeNotes(t, c, "a", 20)
	var orders sync.WaitGroup
	for shard := range 4 {
		for id := 1; id <= 3; id++ {
			orders.Go(func() { _, _ = c.Client.RebuildReplica(t.Context(), shard, id) })
		}
	}
	orders.Wait()
	c.Healthy(3)
	wantRecords(t, c, 20)
}

func TestNodeWithADamagedTableStopsAndRebuilds(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, notesSchema, quick)
	for i := range 20 {
		testkit.Must(c.Client.Write(t.Context(), "", notes.Insert(fmt.Sprint(i), client.Fields{"pad": strings.Repeat("x", 50_000)})))(t)
	}
	testcluster.Agree(t, c.HTTP)
	c.Stop(1)
	flipAByte(t, filepath.Join(c.Config(1).Dir, "store/badger/*.sst"))
	c.Resume(1)
	testkit.Eventually(t, func() error {
		return map[bool]error{false: errors.New("node 1 is down")}[testkit.Must(c.Client.Cluster(t.Context()))(t).Nodes[0].Up]
	})
	if check := checked(t, c, 0); check.Equal || check.Replicas[0].Digest != "" {
		t.Errorf("the damaged node gave a digest: %+v", check)
	}
	wantRefusal(t, c.Exit(1), "start the node again, and it rebuilds from its peers")
	c.Resume(1)
	c.Healthy(3)
	testcluster.Agree(t, c.HTTP)
}
