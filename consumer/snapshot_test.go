package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

var errCrash = errors.New("crash")

// forgetful keeps only some of its positions, as a crash before a checkpoint does.
type forgetful struct {
	memory
	saves atomic.Int64
}

func (f *forgetful) Save(ctx context.Context, shard int, previous, at consumer.Position) error {
	if _, found, _ := f.Load(ctx, shard); found && f.saves.Add(1)%3 != 0 {
		return nil
	}
	return f.memory.Save(ctx, shard, previous, at)
}

// withOldSales starts a node whose sales, four pages a shard, have no _commitSeq.
func withOldSales(t *testing.T) *testcluster.Cluster {
	c := testcluster.Start(t, 1, strings.Replace(tables, "shop, commitOrdered: true", "shop", 1))
	for shop := range 40 {
		ops := make([]client.Op, 350)
		for i := range ops {
			ops[i] = sales.Insert(fmt.Sprint(i), Sale{fmt.Sprint("s/", shop), fmt.Sprint("c", (shop+i)%5), int64(i)})
		}
		testkit.Must(c.Client.Write(t.Context(), "", ops...))(t)
	}
	note(t, c, "kept", "deleted")
	testkit.Must(c.Client.Write(t.Context(), "", notes.Delete("deleted")))(t)
	c.Apply(tables)
	return c
}

// churn writes until stop is called, which then marks the end of each shard.
func churn(t *testing.T, c *testcluster.Cluster, next func(random *rand.Rand, shop string) client.Op) (stop func()) {
	var stopped atomic.Bool
	var writer errgroup.Group
	writer.Go(func() error {
		// The bound lets a handler catch up that is slower than this writer.
		for random, left := rand.New(rand.NewPCG(1, 2)), 1500; !stopped.Load() && left > 0; left-- {
			shop := fmt.Sprint("s/", random.IntN(40))
			if _, err := c.Client.Write(t.Context(), shop, next(random, shop), next(random, shop)); err != nil && !errors.Is(err, client.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	return func() {
		stopped.Store(true)
		testkit.Check(t, writer.Wait())
		for shop := range 40 {
			testkit.Must(c.Client.Write(t.Context(), "", sales.Insert("end", Sale{fmt.Sprint("s/", shop), "c0", 1})))(t)
		}
	}
}

// throughCrashes runs a consumer again after each errCrash, until it is consistent
// and has then seen the end of the writes.
func throughCrashes(t *testing.T, c *testcluster.Cluster, store consumer.Store, handle consumer.Handler, stopWrites func()) {
	var ends sync.Map
	var seen, handled atomic.Int64
	ctx, finish := context.WithCancel(t.Context())
	consistent := make(chan struct{})
	config := consumer.Config{From: consumer.FromSnapshot, Store: store, Attempts: 1, OnConsistent: sync.OnceFunc(func() { close(consistent) })}
	crashes, done := 0, make(chan error, 1)
	go func() {
		for err := errCrash; ; crashes++ {
			if !errors.Is(err, errCrash) {
				done <- err
				config.OnConsistent()
				return
			}
			err = consumer.Run(ctx, c.Client, config, func(ctx context.Context, commit consumer.Commit) error {
				if err := handle(ctx, commit); err != nil {
					return err
				}
				if handled.Add(1); !commit.Snapshot && commit.Changes[0].ID == "end" {
					if _, again := ends.Swap(commit.Changes[0].ShardKey, true); !again && seen.Add(1) == 40 {
						finish()
					}
				}
				return nil
			})
		}
	}()
	whileMoving(t, &handled, consistent)
	stopWrites()
	if err := whileMoving(t, &handled, done); err != nil || crashes < 4 {
		t.Fatalf("after %d runs: %v", crashes, err)
	}
}

// whileMoving is receive for long work: it waits for as long as steps keeps rising.
func whileMoving[T any](t *testing.T, steps *atomic.Int64, from <-chan T) T {
	t.Helper()
	for before := steps.Load(); ; before = steps.Load() {
		select {
		case value := <-from:
			return value
		case <-testkit.Context(t).Done():
			if steps.Load() == before {
				t.Fatal("nothing came")
			}
		}
	}
}

// crasher fails on some of a snapshot's pages, a bounded number of times.
func crasher() func(consumer.Commit) error {
	var pages atomic.Int64
	return func(commit consumer.Commit) error {
		if commit.Snapshot {
			if n := pages.Add(1); n%4 == 0 && n < 40 {
				return errCrash
			}
		}
		return nil
	}
}

func currentSales(t *testing.T, c *testcluster.Cluster) map[string]Sale {
	rows := make(map[string]Sale)
	for row, err := range sales.All(t.Context(), c.Client, client.Query{Limit: 20_000}) {
		testkit.Check(t, err)
		rows[row.Doc.Shop+" "+row.ID] = row.Doc
	}
	return rows
}

func TestCopyEndsEqualToTheTable(t *testing.T) {
	t.Parallel()
	c, crash := withOldSales(t), crasher()
	stop := churn(t, c, func(random *rand.Rand, shop string) client.Op {
		id := fmt.Sprint(random.IntN(400))
		if random.IntN(2) == 0 {
			return sales.Delete(id)
		}
		return sales.Upsert(id, Sale{shop, "new", random.Int64()})
	})
	var mu sync.Mutex
	copied, copiedNotes := make(map[string]Sale), make(map[string]bool)
	throughCrashes(t, c, new(forgetful), func(_ context.Context, commit consumer.Commit) error {
		rows, err := consumer.Rows(commit, sales)
		others, _ := consumer.Rows(commit, notes)
		mu.Lock()
		defer mu.Unlock()
		for _, row := range rows {
			if copied[row.ShardKey+" "+row.ID] = row.Doc; row.Op == consumer.Delete {
				delete(copied, row.ShardKey+" "+row.ID)
			}
		}
		for _, row := range others {
			copiedNotes[row.ID] = true
		}
		return errors.Join(err, crash(commit))
	}, stop)
	if want := currentSales(t, c); !maps.Equal(copied, want) || !maps.Equal(copiedNotes, map[string]bool{"kept": true}) {
		t.Errorf("the copy has %d sales for the table's %d, and the notes %v", len(copied), len(want), copiedNotes)
	}
}

func addSale(random *rand.Rand, shop string) client.Op {
	return sales.Insert(fmt.Sprint(random.Uint64()), Sale{shop, fmt.Sprint("c", random.IntN(5)), random.Int64N(1000)})
}

func totalsOf(rows map[string]Sale) map[string]int64 {
	totals := make(map[string]int64)
	for _, sale := range rows {
		totals[sale.Country] += sale.Amount
	}
	return totals
}

func TestSumBesideItsPositionCountsEachRowOnce(t *testing.T) {
	t.Parallel()
	c, crash, store := withOldSales(t), crasher(), new(memory)
	var mu sync.Mutex
	totals, early := make(map[string]int64), 0
	throughCrashes(t, c, store, func(ctx context.Context, commit consumer.Commit) error {
		rows, err := consumer.Rows(commit, sales)
		if err = errors.Join(err, crash(commit)); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, row := range rows {
			if row.Early {
				early++
			} else {
				totals[row.Doc.Country] += row.Doc.Amount
			}
		}
		return store.Save(ctx, commit.Shard, commit.Previous, commit.Position)
	}, churn(t, c, addSale))
	if want := totalsOf(currentSales(t, c)); !maps.Equal(totals, want) {
		t.Errorf("with %d early rows, the totals are %v, not %v", early, totals, want)
	}
}

func TestProjectionOfASnapshotIsExact(t *testing.T) {
	t.Parallel()
	type total struct {
		Sum int64 `json:"sum,omitzero"`
	}
	const sums = client.Table[total]("totals")
	c := withOldSales(t)
	var applied atomic.Int64
	projection := consumer.Projection{
		Name: "by-country", Markers: "markers",
		Keys: func(change consumer.Change) ([]string, error) {
			if change.Table != "sales" {
				return nil, nil
			}
			row, err := consumer.Decode(change, sales)
			return []string{row.Doc.Country}, err
		},
		Apply: func(_ context.Context, tx *client.Tx, country string, commit consumer.Commit) error {
			rows, err := consumer.Rows(commit, sales)
			if commit.Snapshot && applied.Add(1)%7 == 0 { // the page's other keys still commit
				return errCrash
			}
			var sum int64
			for _, row := range rows {
				sum += row.Doc.Amount
			}
			tx.Write(sums.Upsert(country, total{}).Inc("sum", sum))
			return err
		},
	}
	throughCrashes(t, c, new(forgetful), projection.Handler(c.Client), churn(t, c, addSale))
	for country, want := range totalsOf(currentSales(t, c)) {
		if got := testkit.Must(sums.Get(t.Context(), c.Client, client.Key{ID: country}))(t).Doc.Sum; got != want {
			t.Errorf("%s has %d, not %d", country, got, want)
		}
	}
	// A second snapshot would hide the commits since the first consumer stopped.
	again := consumer.Config{From: consumer.FromSnapshot, OnFailure: func(context.Context, consumer.Commit, error) error { return nil }}
	if err := consume(t, c, again, projection.Handler(c.Client)).end(); err == nil || !strings.Contains(err.Error(), "another Name") {
		t.Errorf("a second snapshot gave %v", err)
	}
}

func TestPositionAsText(t *testing.T) {
	const topic = "14 topic:000102030405060708090a0b0c0d0e0f"
	for text, valid := range map[string]bool{
		"14": true, "14 copy:began=9&id=a+b&key=%2F&table=t": true, "": false, "-1": false, "14 x": false, "14 copy:%": false,
		topic + " 7": true, topic: false, topic + " -7": false, "14 topic:00 7": false, "14  7": false,
	} {
		var at consumer.Position
		if err := at.UnmarshalText([]byte(text)); (err == nil) != valid || valid && at.String() != text {
			t.Errorf("%q became %q (%v)", text, at, err)
		}
	}
}
