package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/seq"
)

func TestCommitComesWholeAndTyped(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 1, tables), testkit.Context(t)
	const shop, rows = "a/b%2F", 9998
	ops := []client.Op{client.Publish("alerts", client.Event[[]int64]{Key: "k", Value: []int64{1 << 60}, Headers: map[string]string{"h": "v"}})}
	for i := range int64(rows) {
		ops = append(ops, sales.Insert(fmt.Sprintf("s/%04d", i), Sale{shop, strings.Repeat("x", 200), i}))
	}
	written := testkit.Must(c.Client.Write(ctx, shop, ops...))(t)
	note(t, c, "unwanted")
	testkit.Must(c.Client.Write(ctx, shop, sales.Delete("s/0007")))(t)

	r := consume(t, c, consumer.Config{Tables: []string{"sales", "alerts"}}, nil)
	r.await(2)
	commits := r.stop()
	got, events := testkit.Must(consumer.Rows(commits[0], sales))(t), testkit.Must(consumer.Events[[]int64](commits[0], "alerts"))(t)
	if first := commits[0]; len(commits) != 2 || first.Seq != written.Seq || first.Ts != written.Ts || first.Position.Seq != written.Seq || len(got) != rows {
		t.Fatalf("there are %d commits, and the first is %d with %d rows", len(commits), first.Seq, len(got))
	}
	if last := got[rows-1]; last.Op != consumer.Insert || last.ID != "s/9997" || last.ShardKey != shop || last.Doc.Amount != rows-1 || last.CommitSeq != written.Seq {
		t.Errorf("the last row is %+v", last)
	}
	if want := []client.Event[[]int64]{{Key: "k", Value: []int64{1 << 60}, Headers: map[string]string{"h": "v"}}}; !reflect.DeepEqual(events, want) {
		t.Errorf("the events are %+v", events)
	}
	if gone := testkit.Must(consumer.Rows(commits[1], sales))(t)[0]; gone.Op != consumer.Delete || gone.ID != "s/0007" || gone.ShardKey != shop {
		t.Errorf("the delete is %+v", gone)
	}
}

func TestRunRefuses(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	for want, config := range map[string]consumer.Config{
		`did you mean "sales"?`:   {Tables: []string{"sale"}},
		"neither a commitOrdered": {Tables: []string{"totals"}},
		"cannot be merged":        {Merge: true, From: consumer.FromSnapshot},
		"INVALID_GROUP_ID":        {Group: strings.Repeat("g", 600)},
	} {
		if err := consume(t, c, config, nil).end(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestStopWaitsForTheHandlerAndTheNextRunResumes(t *testing.T) {
	for name, config := range map[string]consumer.Config{
		"group": {Group: "g"}, "store": {Store: new(memory)}, "both": {Group: "g", Store: new(memory)}, "merged": {Group: "g", Merge: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 1, tables)
			note(t, c, "a", "b")
			note(t, c, "c")
			entered, stopping := make(chan struct{}), make(chan struct{})
			r := consume(t, c, config, func(ctx context.Context, _ consumer.Commit) error {
				close(entered)
				<-stopping
				_, err := notes.Get(ctx, c.Client, client.Key{ID: "a"}) // its context still works
				return err
			})
			receive(t, entered)
			r.cancel()
			close(stopping)
			first := ids(r.stop())
			note(t, c, "d")
			if second := ids(consume(t, c, config, nil).await(2)); first != "[[a b]]" || second != "[[c] [d]]" {
				t.Errorf("the runs got %s and %s", first, second)
			}
		})
	}
}

func TestLatestStartsWithTheNextCommit(t *testing.T) {
	t.Parallel()
	c, placed := testcluster.Start(t, 1, tables), make(chan struct{})
	note(t, c, "old")
	r := consume(t, c, consumer.Config{From: consumer.FromLatest, OnConsistent: func() { close(placed) }}, nil)
	receive(t, placed)
	note(t, c, "new")
	if got := ids(r.await(1)); got != "[[new]]" {
		t.Error(got)
	}
}

func moveGroup(t *testing.T, c *testcluster.Cluster, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("seqstream.changes", 0, offset, -1)
	testkit.Check(t, kadm.NewClient(testcluster.Kafka(t, c.Kafka)).CommitAllOffsets(t.Context(), "g", offsets))
}

func TestOffsetInsideACommitGivesAllOfIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	note(t, c, "a")
	note(t, c, "b", "c", "d")
	moveGroup(t, c, 3)
	if got := ids(consume(t, c, consumer.Config{Group: "g"}, nil).await(1)); got != "[[b c d]]" {
		t.Error(got)
	}
}

func TestCommitThatKeepsFailing(t *testing.T) {
	t.Parallel()
	c, poison := testcluster.Start(t, 1, tables), errors.New("poison")
	note(t, c, "good")
	bad := note(t, c, "bad")
	note(t, c, "last")
	var attempts atomic.Int64
	handle := func(_ context.Context, commit consumer.Commit) error {
		if commit.Seq != bad.Seq {
			return nil
		}
		attempts.Add(1)
		return poison
	}
	config := consumer.Config{Group: "g", Attempts: 3}
	err := consume(t, c, config, handle).end()
	if failed, ok := errors.AsType[*consumer.HandlerError](err); !ok || failed.Commit.Seq != bad.Seq || !errors.Is(err, poison) || attempts.Load() != 3 {
		t.Fatalf("after %d attempts: %v", attempts.Load(), err)
	}
	letters := make(chan seq.Seq, 1)
	config.OnFailure = func(_ context.Context, commit consumer.Commit, _ error) error {
		letters <- commit.Seq
		return nil
	}
	if got := ids(consume(t, c, config, handle).await(1)); got != "[[last]]" || receive(t, letters) != bad.Seq {
		t.Error(got)
	}
}

func TestHandlerThatStoredItsPositionIsNotRunAgain(t *testing.T) {
	t.Parallel()
	c, store := testcluster.Start(t, 1, tables), new(memory)
	lost := note(t, c, "a")
	note(t, c, "b")
	var calls atomic.Int64
	consume(t, c, consumer.Config{Store: store}, func(ctx context.Context, commit consumer.Commit) error {
		calls.Add(1)
		return errors.Join(store.Save(ctx, commit.Shard, commit.Previous, commit.Position), map[seq.Seq]error{lost.Seq: errors.New("no reply")}[commit.Seq])
	}).await(1)
	if calls.Load() != 2 {
		t.Errorf("two commits took %d calls", calls.Load())
	}
}

// ledger is a Store that counts rows in the same step as it takes their position.
type ledger struct {
	memory
	step sync.Mutex
	rows int
}

func (l *ledger) Save(ctx context.Context, shard int, previous, next consumer.Position) error {
	return l.handle(ctx, consumer.Commit{Shard: shard, Previous: previous, Position: next})
}

func (l *ledger) handle(ctx context.Context, commit consumer.Commit) error {
	l.step.Lock()
	defer l.step.Unlock()
	if at, found, _ := l.Load(ctx, commit.Shard); found && at != commit.Previous {
		return errors.New("the position has moved")
	}
	for _, change := range commit.Changes {
		if !change.Early {
			l.rows++
		}
	}
	return l.memory.Save(ctx, commit.Shard, commit.Previous, commit.Position)
}

// The worst that an expelled process can do is to go on as if it were alone.
func TestTwoProcessesOnOneStoreCountEachRowOnce(t *testing.T) {
	t.Parallel()
	c, store, consistent := withOldSales(t), new(ledger), make(chan struct{}, 2)
	config := consumer.Config{Store: store, Tables: []string{"sales"}, From: consumer.FromSnapshot, OnConsistent: func() { consistent <- struct{}{} }}
	stop := churn(t, c, addSale)
	consume(t, c, config, store.handle)
	consume(t, c, config, store.handle)
	receive(t, consistent)
	stop()
	want := len(currentSales(t, c))
	testkit.Eventually(t, func() error {
		store.step.Lock()
		defer store.step.Unlock()
		return map[bool]error{true: fmt.Errorf("%d rows were counted, of %d", store.rows, want)}[store.rows != want]
	})
}

func TestOutageUsesUpNoAttempts(t *testing.T) {
	t.Parallel()
	c, calls := testcluster.Start(t, 1, tables), 0
	note(t, c, "a")
	consume(t, c, consumer.Config{Attempts: 1}, func(context.Context, consumer.Commit) error {
		calls++
		return map[bool]error{true: &client.Error{Code: client.ErrUnavailable}}[calls < 3]
	}).await(1)
}

func TestProjectionIgnoresARepublish(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	note(t, c, "a")
	testkit.Must(c.Client.Republish(t.Context(), "notes", client.RepublishOptions{}))(t)
	var ops []consumer.Op
	projection := consumer.Projection{Name: "p", Markers: "markers", Keys: func(change consumer.Change) ([]string, error) {
		ops = append(ops, change.Op)
		return nil, nil
	}, Apply: func(context.Context, *client.Tx, string, consumer.Commit) error { return nil }}
	if commits := consume(t, c, consumer.Config{}, projection.Handler(c.Client)).await(2); commits[1].Changes[0].Op != consumer.Read || len(ops) != 1 {
		t.Errorf("the projection got %v", ops)
	}
}

func TestSlowShardHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, tables)
	note(t, c, "stuck")
	r := consume(t, c, consumer.Config{Group: "g"}, func(_ context.Context, commit consumer.Commit) error {
		if commit.Shard == 0 {
			<-t.Context().Done()
		}
		return nil
	})
	for range 3 {
		testkit.Must(c.Client.Write(t.Context(), "", sales.Insert("", Sale{Shop: "a/b"})))(t) // on shard 2
	}
	r.await(3)
}

func TestRebalanceHandsOverBetweenCommits(t *testing.T) {
	t.Parallel()
	c, config := testcluster.Start(t, 3, tables), consumer.Config{Group: "g"}
	members, written := []*running{consume(t, c, config, nil)}, 0
	write := func() {
		shop := fmt.Sprint(written % 16)
		testkit.Must(c.Client.Write(t.Context(), "", sales.Insert("", Sale{Shop: shop}), sales.Insert("", Sale{Shop: shop})))(t)
		written++
	}
	for range 2 {
		members = append(members, consume(t, c, config, nil))
		for last := members[len(members)-1]; len(last.await(0)) == 0; {
			write()
		}
	}
	seen := make(map[[2]int64]int)
	for i, m := range members {
		if i == len(members)-1 {
			write()
			m.await(written - len(seen))
		}
		for _, commit := range m.stop() {
			if seen[[2]int64{int64(commit.Shard), int64(commit.Seq)}]++; len(commit.Changes) != 2 {
				t.Errorf("a commit has %d rows", len(commit.Changes))
			}
		}
	}
	for commit, times := range seen {
		if times != 1 || len(seen) != written {
			t.Fatalf("%d of %d commits came, and %v %d times", len(seen), written, commit, times)
		}
	}
}
