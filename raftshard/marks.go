package raftshard

// Replicas of a busy shard are never at the same entry at the same time. So to
// compare them, a leader logs a mark, and each pins its state as it applies that.

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/seqstream/internal/notify"
	"example.com/seqstream/store"
)

// keepPinFor is how long a pin waits to be claimed. One from a replay never is.
const keepPinFor = time.Minute

type marks struct {
	pinned notify.Signal

	mu   sync.Mutex
	pins map[uint64]*store.Snapshot
}

func (m *marks) take(token uint64) *store.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.pins, token)
	return m.pins[token]
}

// pin runs in the FSM, so nothing is applied meanwhile.
func (g *Group) pin(token uint64) error {
	if err := g.shard.Checkpoint(); err != nil {
		return err
	}
	pin, err := g.shard.Snapshot()
	if err != nil {
		return err
	}
	g.marks.mu.Lock()
	defer g.marks.mu.Unlock()
	g.marks.pins[token] = pin
	g.marks.pinned.Wake()
	g.workers.Go(func() {
		select {
		case <-time.After(keepPinFor):
		case <-g.life.Done():
		}
		if unclaimed := g.marks.take(token); unclaimed != nil {
			_ = unclaimed.Close() // nothing was read
		}
	})
	return nil
}

// Marked waits for the replica to apply a command.Mark, and returns its state as
// of that entry. The caller closes it.
func (g *Group) Marked(ctx context.Context, token uint64) (*store.Snapshot, error) {
	wake := make(chan struct{}, 1)
	defer g.marks.pinned.Watch(wake)()
	for {
		if pin := g.marks.take(token); pin != nil {
			return pin, nil
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return nil, errors.New("the replica is too far behind")
		case <-g.life.Done():
			return nil, errors.New("the replica has stopped")
		}
	}
}
