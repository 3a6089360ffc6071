package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

type Sale struct {
	Shop    string `json:"shop"`
	Country string `json:"country"`
	Amount  int64  `json:"amount"`
}

const (
	sales  = client.Table[Sale]("sales")
	notes  = client.Table[client.Fields]("notes")
	tables = `
tables:
  sales: {shardBy: shop, commitOrdered: true}
  notes: {commitOrdered: true, softDelete: true}
  totals: {shardBy: _id}
  markers: {shardBy: key}
events: {alerts: {}}
`
)

// running is a consumer in the background.
type running struct {
	tb     testing.TB
	cancel context.CancelFunc
	done   chan error

	mu      sync.Mutex
	commits []consumer.Commit
}

// consume keeps each commit that handle, if there is one, takes.
func consume(tb testing.TB, c *testcluster.Cluster, config consumer.Config, handle consumer.Handler) *running {
	ctx, cancel := context.WithCancel(tb.Context())
	r := &running{tb: tb, cancel: cancel, done: make(chan error, 1)}
	config.Logger = testkit.Logger(tb)
	go func() {
		defer close(r.done)
		r.done <- consumer.Run(ctx, c.Client, config, func(ctx context.Context, commit consumer.Commit) (err error) {
			if handle != nil {
				err = handle(ctx, commit)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if err == nil {
				r.commits = append(r.commits, commit)
			}
			return err
		})
	}()
	tb.Cleanup(func() {
		for range r.done {
			continue
		}
	})
	return r
}

// await returns the commits, once there are so many.
func (r *running) await(commits int) (got []consumer.Commit) {
	r.tb.Helper()
	testkit.Eventually(r.tb, func() error {
		select {
		case err := <-r.done:
			r.tb.Fatalf("the consumer stopped: %v", err)
		default:
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if got = slices.Clone(r.commits); len(got) < commits {
			return fmt.Errorf("%d of %d commits have come", len(got), commits)
		}
		return nil
	})
	return got
}

func (r *running) stop() []consumer.Commit {
	r.tb.Helper()
	r.cancel()
	testkit.Check(r.tb, r.end())
	return r.commits
}

func (r *running) end() error { return receive(r.tb, r.done) }

func receive[T any](tb testing.TB, from <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-from:
	case <-testkit.Context(tb).Done():
		tb.Fatal("nothing came")
	}
	return value
}

// memory is a consumer.Store.
type memory struct {
	mu        sync.Mutex
	positions map[int]string
}

func (m *memory) Load(_ context.Context, shard int) (at consumer.Position, found bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text, found := m.positions[shard]
	if found {
		err = at.UnmarshalText([]byte(text))
	}
	return at, found, err
}

func (m *memory) Save(_ context.Context, shard int, _, at consumer.Position) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.positions == nil {
		m.positions = make(map[int]string)
	}
	m.positions[shard] = at.String()
	return nil
}

// note commits some rows to shard 0.
func note(tb testing.TB, c *testcluster.Cluster, ids ...string) client.Commit {
	tb.Helper()
	var ops []client.Op
	for _, id := range ids {
		ops = append(ops, notes.Upsert(id, nil))
	}
	return testkit.Must(c.Client.Write(tb.Context(), "", ops...))(tb)
}

// ids shows commits as the rows of each.
func ids(commits []consumer.Commit) string {
	all := make([][]string, len(commits))
	for i, commit := range commits {
		for _, change := range commit.Changes {
			all[i] = append(all[i], change.ID)
		}
	}
	return fmt.Sprint(all)
}
