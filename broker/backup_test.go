package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/broker"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/client"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func backUp(t *testing.T, c *testcluster.Cluster) []byte {
	t.Helper()
	var backup bytes.Buffer
	testkit.Check(t, c.Client.Backup(testkit.Context(t), &backup))
	return backup.Bytes()
}

// restore starts a new cluster's first node, on the Kafka address if there is one.
func restore(t *testing.T, backup []byte, kafka ...string) (*testcluster.Cluster, broker.Restored) {
	t.Helper()
	dir := t.TempDir()
	restored := testkit.Must(broker.Restore(t.Context(), bytes.NewReader(backup), broker.Config{Dir: dir, Logger: testkit.Logger(t)}))(t)
	c := testcluster.Start(t, 1, "", func(config *broker.Config) {
		if config.Dir = dir; len(kafka) > 0 {
			config.Kafka = kafka[0]
		}
	})
	if len(kafka) > 0 {
		c.Kafka = kafka[:1]
	}
	return c, restored
}

func allNotes(t *testing.T, c *testcluster.Cluster) map[string]client.Row[client.Fields] {
	t.Helper()
	rows := make(map[string]client.Row[client.Fields])
	for row, err := range notes.All(testkit.Context(t), c.Client, client.Query{Limit: 10_000}) {
		testkit.Check(t, err)
		rows[row.ID] = row
	}
	return rows
}

const chains = 4

// chain writes a note, produces a record and commits an offset, over and over. The three
// are on different shards, and each waits for the one before.
func chain(ctx context.Context, c *client.Client, kafka *kgo.Client, id int32, links *atomic.Int64) (err error) {
	for n := int64(0); err == nil; n++ {
		if _, err = c.Write(ctx, "", notes.Insert(fmt.Sprint(id, "-", n), client.Fields{"n": n})); err == nil {
			err = kafka.ProduceSync(ctx, &kgo.Record{Topic: "links", Partition: id, Value: fmt.Append(nil, n)}).FirstErr()
		}
		if err == nil {
			var offsets kadm.Offsets
			offsets.AddOffset("links", id, n+1, -1)
			err = kadm.NewClient(kafka).CommitAllOffsets(ctx, fmt.Sprint("chain", id), offsets)
		}
		links.Add(1)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func TestBackupUnderLoadIsTheClusterAtOneInstant(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, notesSchema)
	createTopic(t, c, "links", chains, nil)
	ctx, stop := context.WithCancel(testkit.Context(t))
	var load, takers errgroup.Group
	var links atomic.Int64
	for id := range int32(chains) {
		kafka := testcluster.Kafka(t, c.Kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
		load.Go(func() error { return chain(ctx, c.Client, kafka, id, &links) })
	}
	awaitLinks := func(more int64) {
		want := links.Load() + more
		testkit.Eventually(t, func() error { return map[bool]error{true: errors.New("the load is stuck")}[links.Load() < want] })
	}
	awaitLinks(60)
	backups := make([]bytes.Buffer, 3)
	for i := range backups { // at once, through each node
		through := testkit.Must(client.New(client.Config{Servers: c.HTTP[i : i+1]}))(t)
		defer through.Close()
		takers.Go(func() error { return through.Backup(ctx, &backups[i]) })
	}
	testkit.Check(t, takers.Wait())
	awaitLinks(20)
	stop()
	testkit.Check(t, load.Wait())
	rows, topics := allNotes(t, c), make(map[string][][]*kgo.Record)
	for _, name := range []string{"notes", "seqstream.changes", "links"} {
		topics[name] = testcluster.Read(t, c.Kafka, name)
	}
	for id := 1; id <= 3; id++ {
		c.Wipe(id)
	}

	for _, backup := range backups {
		contents := testkit.Must(backupfile.Verify(bytes.NewReader(backup.Bytes())))(t)
		r, _ := restore(t, backup.Bytes())
		got, commits := allNotes(t, r), 0
		for shard, end := range testcluster.Ends(t, testcluster.Kafka(t, r.Kafka), "seqstream.changes") {
			if commits += int(end); end != contents.Replicas[shard+1].CommitSeq {
				t.Errorf("shard %d ends at %d, and the backup says %d", shard, end, contents.Replicas[shard+1].CommitSeq)
			}
		}
		if len(got) != commits || commits < 60 || commits >= len(rows) {
			t.Errorf("%d rows were restored, from %d commits out of %d", len(got), commits, len(rows))
		}
		for id, row := range got {
			if !reflect.DeepEqual(row, rows[id]) {
				t.Errorf("row %s is %v, and was %v", id, row, rows[id])
			}
		}
		for name, partitions := range topics {
			wantPrefixes(t, testcluster.Read(t, r.Kafka, name), partitions)
		}
		wantWholeChains(t, r, got)
		r.Stop(1)
	}
}

func wantPrefixes(t *testing.T, got, of [][]*kgo.Record) {
	t.Helper()
	for i := range of {
		if !slices.EqualFunc(got[i], of[i][:len(got[i])], func(a, b *kgo.Record) bool {
			a.Context, b.Context = nil, nil
			return reflect.DeepEqual(a, b)
		}) {
			t.Errorf("partition %d of %s has changed", i, of[i][0].Topic)
		}
	}
}

func wantWholeChains(t *testing.T, c *testcluster.Cluster, rows map[string]client.Row[client.Fields]) {
	t.Helper()
	kafka, linked := testcluster.Kafka(t, c.Kafka), 0
	for id, produced := range testcluster.Ends(t, kafka, "links") {
		var written int64
		for ; rows[fmt.Sprint(id, "-", written)].ID != ""; written++ {
			linked++
		}
		committed, _ := testkit.Must(kadm.NewClient(kafka).FetchOffsets(testkit.Context(t), fmt.Sprint("chain", id)))(t).Lookup("links", int32(id))
		if written < produced || produced < committed.At || committed.At < written-1 {
			t.Errorf("at no instant had chain %d written %d rows, produced %d records and committed %d", id, written, produced, committed.At)
		}
	}
	if linked != len(rows) {
		t.Errorf("%d rows lack one that was acknowledged before them", len(rows)-linked)
	}
}

func TestFrozenShardAcknowledgesNothingAndThawsByItself(t *testing.T) {
	t.Parallel()
	var address string
	c := testcluster.Start(t, 1, memosSchema, func(config *broker.Config) { address, config.ElectionTimeout = config.Peers[1], 100*time.Millisecond })
	ctx := testkit.Context(t)
	leader := peer.Target{Name: "node 1 of cluster " + testkit.Must(c.Client.Cluster(ctx))(t).ID, Address: address}
	member := peer.NewClient(nil)
	member.SetSecret(secretOf(t, c.Config(1).Dir))
	conn := testkit.Must(member.Dial(ctx, leader, "backup/0"))(t)
	defer conn.Close()
	answers := backupfile.NewDecoder(conn)
	step := func(name string) error {
		testkit.Must(conn.Write([]byte(name[:1])))(t)
		_, _, err := answers.Next()
		return err
	}
	testkit.Check(t, step("freeze"))
	writeMemo(t, c, "waits")
	if err := step("thaw"); err == nil || !strings.Contains(err.Error(), "could not wait") {
		t.Errorf("a write was acknowledged, and the shard still answered for its instant: %v", err)
	}
}

func TestRestoredClusterGrows(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2, notesSchema)
	writeNotes(t, c, "before", 20)
	ctx, config := testkit.Context(t), loneConfig(t)
	testkit.Must(c.Client.DrainNode(ctx, 2))(t) // so that the backup has a roster of its own
	config.ID, config.Peer = 2, testkit.Address(t)
	testkit.Must(broker.Restore(ctx, bytes.NewReader(backUp(t, c)), config))(t)
	var nodes []*broker.Node
	var servers, brokers []string
	for _, id := range []int{2, 1, 3} {
		own := config
		if id != 2 {
			own = loneConfig(t)
			own.ID, own.Join = id, []string{config.Peer}
		}
		node := testkit.Must(broker.Start(ctx, own))(t)
		defer node.Close()
		testkit.Check(t, node.Ready(ctx))
		nodes, servers, brokers = append(nodes, node), append(servers, node.HTTPAddr()), append(brokers, node.KafkaAddr())
	}
	r := &testcluster.Cluster{Client: testkit.Must(client.New(client.Config{Servers: servers}))(t), Kafka: brokers[1:]}
	defer r.Client.Close()
	writeNotes(t, r, "during", 20)
	testcluster.Agree(t, servers)
	testkit.Eventually(t, func() error {
		status, err := r.Client.Cluster(ctx)
		if slices.ContainsFunc(status.Shards, func(s client.Shard) bool { return len(s.Replicas) < 3 }) || !status.Healthy {
			return errors.Join(err, fmt.Errorf("the cluster is %+v", status))
		}
		return nil
	})
	testkit.Check(t, nodes[0].Close())
	writeNotes(t, r, "after", 20)
	wantRecords(t, r, 60)
}

func TestBackupRestoredOnTwoPeersMakesNoTwoClusters(t *testing.T) {
	t.Parallel()
	backup, peers := backUp(t, testcluster.Start(t, 1, "")), map[int]string{1: testkit.Address(t), 2: testkit.Address(t)}
	restored := func(id int) broker.Config {
		config := loneConfig(t)
		config.ID, config.Peer, config.Peers = id, peers[id], peers
		testkit.Must(broker.Restore(t.Context(), bytes.NewReader(backup), config))(t)
		return config
	}
	defer testkit.Must(broker.Start(t.Context(), restored(1)))(t).Close()
	refusesToStart(t, restored(2), "only an empty directory can join")
}

func TestFailedRestoreLeavesNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, notesSchema)
	writeNotes(t, c, "n", 10)
	backup := backUp(t, c)
	config := broker.Config{Dir: t.TempDir(), Logger: testkit.Logger(t)}
	refuses := func(backup []byte, config broker.Config, want string) {
		t.Helper()
		if _, err := broker.Restore(t.Context(), bytes.NewReader(backup), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		for _, entry := range testkit.Must(os.ReadDir(config.Dir))(t) {
			if entry.Name() != "lock" {
				t.Errorf("%s is left after %q", entry.Name(), want)
			}
		}
	}
	refuses(backup[:len(backup)-1], config, "cut short")
	damaged := bytes.Clone(backup)
	damaged[len(damaged)/2]++
	refuses(damaged, config, "damaged after byte")
	config.SetClock(func() time.Time { return time.Now().Add(-time.Hour) })
	refuses(backup, config, "before the backup was taken")
}

func TestSalvageAfterALostMajority(t *testing.T) {
	t.Parallel()
	var dirs []string
	c := testcluster.Start(t, 4, notesSchema, func(config *broker.Config) { dirs = append(dirs, config.Dir) })
	writeNotes(t, c, "early", 12)
	c.Stop(1) // it falls behind, in its schema too
	c.Apply(`{tables: {notes: {shardBy: _id, commitOrdered: true, softDelete: true, indexes: {by_n: [n]}}}}`)
	writeNotes(t, c, "late", 12)
	want := allNotes(t, c)
	salvage := func(dirs ...string) ([]byte, error) {
		var backup bytes.Buffer
		err := broker.Salvage(t.Context(), &backup, dirs)
		return backup.Bytes(), err
	}
	if _, err := salvage(dirs[:2]...); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("with a node that runs: %v", err)
	}
	for id := 2; id <= 4; id++ {
		c.Stop(id)
	}
	if _, err := salvage(dirs[0]); err == nil || !strings.Contains(err.Error(), "no replica of shard ") {
		t.Errorf("with a node that lacks a shard: %v", err)
	}

	// With node 1 down, every commit has reached each of the others that has its shard.
	r, _ := restore(t, testkit.Must(salvage(dirs[:3]...))(t))
	if got := allNotes(t, r); !reflect.DeepEqual(got, want) {
		t.Errorf("got the rows %v, want %v", got, want)
	}

	// Node 2 lacks a shard, which so comes from node 1 and is given the new index.
	r, _ = restore(t, testkit.Must(salvage(dirs[:2]...))(t))
	indexed := testkit.Must(notes.Query(testkit.Context(t), r.Client, client.Query{Where: client.IsNull("n"), OrderBy: []client.Order{client.Asc("n")}}))(t)
	if all := allNotes(t, r); len(indexed.Rows) != len(all) || len(all) <= 12 || len(all) >= len(want) {
		t.Errorf("the index has %d rows of %d, and the lost cluster had %d", len(indexed.Rows), len(all), len(want))
	}
	r.Apply(notesSchema)
}
