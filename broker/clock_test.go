package broker_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

const (
	year        = 365 * 24 * time.Hour
	ticks       = client.Table[client.Fields]("ticks")
	ticksSchema = "tables: {ticks: {shardBy: _id, commitOrdered: true, appendOnly: true}}"
)

// skewed starts three nodes, whose clocks are ahead by what skews holds at the time.
func skewed(t *testing.T, skews *[4]atomic.Int64) *testcluster.Cluster {
	return testcluster.Start(t, 3, ticksSchema, func(config *broker.Config) {
		skew := &skews[config.ID]
		config.SetClock(func() time.Time { return time.Now().Add(time.Duration(skew.Load())) })
	})
}

func TestOneWildClockMovesNoShard(t *testing.T) {
	t.Parallel()
	var skews [4]atomic.Int64
	skews[1].Store(int64(10 * year)) // from its start
	c, ctx := skewed(t, &skews), testkit.Context(t)
	for round := range 4 {
		for i := range 20 {
			commit := testkit.Must(c.Client.Write(ctx, "", ticks.Insert(fmt.Sprint(round, "-", i), nil)))(t)
			promise := testkit.Must(c.Client.Watermark(ctx, commit.Shard, seq.Timestamp(time.Now().Add(year).UnixNano())))(t)
			if time.Until(commit.Ts.Time()).Abs() > time.Hour || time.Until(promise.Ts.Time()).Abs() > time.Hour {
				t.Fatalf("round %d has a commit at %v and a watermark at %v", round, commit.Ts.Time(), promise.Ts.Time())
			}
		}
		// Another's jumps, once its peers have seen that the last is well again.
		skews[round%3+1].Store(0)
		for _, node := range c.HTTP {
			testcluster.Send(t, "GET", node, "/v1/cluster", "")
		}
		skews[(round+1)%3+1].Store(int64(10 * year))
	}
	testkit.Must(ticks.Get(ctx, c.Client, client.Key{ID: "0-0"}))(t)
	if records := testcluster.Read(t, c.Kafka, "ticks"); len(records[0])+len(records[1])+len(records[2])+len(records[3]) != 80 {
		t.Error("retention went by a wild clock")
	}
}

func TestMergedStreamGoesOnAfterTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	var skews [4]atomic.Int64
	c := skewed(t, &skews)
	ctx, stop := context.WithCancel(testkit.Context(t))
	testkit.Must(c.Client.Write(ctx, "", ticks.Insert("a", nil)))(t)
	for node := range skews {
		skews[node].Store(int64(-time.Hour))
	}
	for _, node := range c.HTTP {
		testcluster.Send(t, "GET", node, "/v1/cluster", "")
	}
	testkit.Check(t, consumer.Run(ctx, c.Client, consumer.Config{Merge: true}, func(context.Context, consumer.Commit) error {
		stop()
		return nil
	}))
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Error("the commit never came")
	}
}

func TestMergedStreamIsInOrderThroughSkewAndFailover(t *testing.T) {
	t.Parallel()
	var skews [4]atomic.Int64
	skews[1].Store(int64(400 * time.Millisecond))
	skews[3].Store(int64(-400 * time.Millisecond))
	c := skewed(t, &skews)
	ctx, stop := context.WithCancel(t.Context())
	var merged []consumer.Commit
	var read, written atomic.Int64
	var all errgroup.Group
	all.Go(func() error {
		return consumer.Run(ctx, c.Client, consumer.Config{Merge: true, Logger: testkit.Logger(t)}, func(_ context.Context, commit consumer.Commit) error {
			merged = append(merged, commit)
			read.Add(1)
			return nil
		})
	})
	// Shard 3 stays idle, and each of the others is for most of the time.
	write := func(commits int) {
		for ; commits > 0; written.Add(1) {
			id := fmt.Sprint(written.Load())
			for seq.ShardOf(id, 4) == 3 {
				id += "+"
			}
			testkit.Must(c.Client.Write(ctx, "", ticks.Insert(id, nil)))(t)
			commits--
		}
	}
	for node := 1; node <= 3; node++ {
		write(40)
		c.Stop(node)
		write(40)
		c.Resume(node)
		c.Settle()
	}
	testkit.Eventually(t, func() error {
		return map[bool]error{true: fmt.Errorf("%d of %d commits have come", read.Load(), written.Load())}[read.Load() < written.Load()]
	})
	stop()
	testkit.Check(t, all.Wait())
	for i, next := range merged[1:] {
		if last := merged[i]; next.Ts < last.Ts || next.Ts == last.Ts && next.Shard <= last.Shard {
			t.Fatalf("shard %d at %d came after shard %d at %d", next.Shard, next.Ts, last.Shard, last.Ts)
		}
	}
}
