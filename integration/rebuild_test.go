package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// From 36 on, the replica needs a snapshot.
var shardMiB = flag.Int("mib", 8, "how many MiB of documents the shard has that is rebuilt or restarted")

// Both tables are on shard 0. Only the second has topics.
const (
	bulkSchema = `{tables: {bulk: {}, journal: {commitOrdered: true, appendOnly: true}}}`
	bulk       = client.Table[padded]("bulk")
	journal    = client.Table[padded]("journal")
)

type padded struct {
	Pad string `json:"pad"`
}

func pad(bytes int) padded { return padded{strings.Repeat(string(rune('a'+rand.N(26))), bytes)} }

func rowID(n int) string { return fmt.Sprintf("%09d", n) }

// fill writes rows of 1 KiB to bulk, from one size of it to another.
func (c *cluster) fill(fromMiB, toMiB int) {
	var writers errgroup.Group
	writers.SetLimit(3)
	for mebibyte := fromMiB; mebibyte < toMiB; mebibyte++ {
		writers.Go(func() error {
			ops, doc := make([]client.Op, 1024), pad(1024)
			for i := range ops {
				ops[i] = bulk.Upsert(rowID(mebibyte<<10+i), doc)
			}
			_, err := c.Write(c.tb.Context(), "", ops...)
			return err
		})
	}
	testkit.Check(c.tb, writers.Wait())
}

func TestReplicaOfALargeShardIsRebuiltWhileWritesGoOn(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, bulkSchema)
	c.fill(0, 1)
	wiped := c.leader(0)%3 + 1
	receiver := c.nodes[wiped-1]
	c.kill(wiped) // this early, to spare a third of the work
	c.fill(1, *shardMiB)
	commits := 0
	stop := meanwhile(t, func(random *rand.Rand) error {
		ops := []client.Op{journal.Insert("", pad(100))}
		for range 20 {
			ops = append(ops, bulk.Replace(rowID(random.IntN(*shardMiB<<10)), pad(1024)))
		}
		commits++
		_, err := c.Write(t.Context(), "", ops...)
		return err
	})
	sender := c.leader(0)
	testkit.Check(t, os.RemoveAll(receiver.dir))
	logged, began := len(receiver.log.String()), time.Now()
	c.resume(wiped)

	var peaks [3]float64
	for tick := time.Tick(50 * time.Millisecond); ready(t, c.http[wiped-1]) != nil; <-tick {
		if time.Since(began) > testkit.Patience*time.Duration(1+*shardMiB/200) {
			t.Fatal(ready(t, c.http[wiped-1]))
		}
		for i := 0; i < len(peaks) && runtime.GOOS == "linux"; i++ {
			peaks[i] = max(peaks[i], memory(t, c.nodes[i].process, "RssAnon"))
		}
	}
	took := time.Since(began)
	stop()
	snapshots := strings.Count(receiver.log.String()[logged:], `msg="installed a snapshot"`)
	t.Logf("rebuilt in %.1f s from %d snapshots, beside %d commits; the sender peaked at %.0f MiB anonymous, and the receiver at %.0f",
		took.Seconds(), snapshots, commits, peaks[sender-1], peaks[wiped-1])
	if slices.Max(peaks[:]) >= 1024 && !hasRaceDetector() {
		t.Errorf("the nodes peaked at %.0f MiB", peaks)
	}
	if snapshots > 1 && c.leader(0) == sender {
		t.Error("the log was not kept for the first snapshot")
	}
	testcluster.Agree(t, c.http)
	if got := testkit.Must(c.Cluster(t.Context()))(t).Shards[0].CommitSeq; int(got) != commits {
		t.Errorf("the shard has %d commits, want %d", got, commits)
	}
}

// BenchmarkRestart times a node from its start until it is ready. Each stop comes
// right after the same amount of writes, which is what a recovery replays.
func BenchmarkRestart(b *testing.B) {
	const rounds, recentMiB = 5, 16
	c, filled := startCluster(b, 1, bulkSchema), 0
	for _, size := range []int{rounds * recentMiB, max(*shardMiB, rounds*recentMiB)} {
		c.fill(filled, size)
		filled = size
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			var stops, starts []time.Duration
			for round := range rounds {
				c.fill(round*recentMiB, (round+1)*recentMiB)
				signalled := time.Now()
				c.signal(1, signal)
				_ = c.nodes[0].process.Wait()
				stopped := time.Now()
				c.resume(1)
				c.settle()
				stops, starts = append(stops, stopped.Sub(signalled).Round(time.Millisecond)), append(starts, time.Since(stopped).Round(time.Millisecond))
			}
			slices.Sort(stops)
			slices.Sort(starts)
			b.Logf("%d MiB, %v: stops in %v, and is ready in %v (%v to %v)", size, signal, stops[rounds/2], starts[rounds/2], starts[0], starts[rounds-1])
		}
	}
}
