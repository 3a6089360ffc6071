package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// Shard is one replica of one shard.
type Shard struct {
	db *DB
	id int

	// Take these three in this order.
	applying sync.Mutex // held to change the shard
	flushing sync.Mutex // held to write a checkpoint
	mu       sync.Mutex // held to change what a view takes, or to take a view

	// Changing these takes applying and mu. Either is enough to read them.
	generation generation
	state      state
	logs       logs // replaced, never changed
	active     *kv.Layer

	// Only mu guards these.
	sealed  []*checkpoint // oldest first
	durable Position
	// obsolete holds the files that wait for pinned snapshots to close.
	obsolete []string
	pins     int

	// Only applying guards these.
	run      run
	unsealed unsealed

	published atomic.Pointer[published]
	failure   atomic.Pointer[error]
	receiving atomic.Bool
	staging   sync.Mutex // held to change the next generation, before any other lock
	wake      chan struct{}
	stop      chan struct{}
	workers   sync.WaitGroup
}

// Status is a shard's state as of its last applied entry.
type Status struct {
	Position  Position
	CommitSeq seq.Seq
	// Watermark is below the timestamp of every commit after CommitSeq.
	Watermark seq.Timestamp
	Catalog   *catalog.Catalog
	// Pending is the catalog that Change is bringing in, or nil.
	Pending        *catalog.Catalog
	Change         SchemaChange
	Topics         *topic.Registry
	Roster, Access Revised
}

// published is what can be read without waiting for apply.
type published struct {
	Status
	logs       logs
	fences     uint64
	restoredAt int64
}

// OpenShard recovers a shard to its last checkpoint, or creates it.
func (db *DB) OpenShard(id int) (*Shard, error) {
	s := &Shard{db: db, id: id, wake: make(chan struct{}, 1), stop: make(chan struct{})}
	current, err := db.recoverGeneration(id)
	if err == nil {
		err = s.load(current)
	}
	if err != nil {
		return nil, markDamage(id, fmt.Errorf("open shard %d: %w", id, err))
	}
	s.workers.Go(s.checkpointLoop)
	s.workers.Go(s.eraseInterrupted)
	s.eraseOldGenerations()
	return s, nil
}

// load makes the checkpoint of g the shard's whole state.
func (s *Shard) load(g generation) error {
	view := s.db.kv.View(g.prefix)
	defer view.Close() //nolint:errcheck // each read below checks Err
	loaded, err := loadState(view)
	if err != nil {
		return err
	}
	logs, err := g.openLogs(view, &loaded)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generation, s.state, s.logs, s.durable = g, loaded, logs, loaded.Position
	s.active, s.sealed, s.run, s.unsealed = new(kv.Layer), nil, run{}, unsealed{}
	s.publish()
	return nil
}

func (s *Shard) publish() {
	st := &s.state
	status := Status{st.Position, st.LastSeq, st.LastTs, st.active, st.pending, st.Change, st.topics, st.Roster, Revised{st.AccessRevision, st.access}}
	s.published.Store(&published{status, s.logs, st.Fences, st.RestoredAt})
}

// Status never waits.
func (s *Shard) Status() Status { return s.published.Load().Status }

// Durable returns the position of the last checkpoint.
func (s *Shard) Durable() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.durable
}

// openView reads top over the sealed layers and Badger. It needs mu, so that a
// layer is either still listed or already in Badger's snapshot.
func (s *Shard) openView(top *kv.Layer) *kv.View {
	layers := append(make([]*kv.Layer, 0, 1+len(s.sealed)), top)
	for _, c := range slices.Backward(s.sealed) {
		layers = append(layers, c.layer)
	}
	return s.db.kv.View(s.generation.prefix, layers...)
}

// ErrStopped is in the error of every call after Fail.
var ErrStopped = errors.New("has stopped")

// Fail stops the shard for good, and returns the error that every later call
// gives. After a failed write or sync, nothing tells what the disk holds.
func (s *Shard) Fail(cause error) error {
	err := markDamage(s.id, fmt.Errorf("shard %d %w: %w", s.id, ErrStopped, cause))
	if s.failure.CompareAndSwap(nil, &err) {
		s.db.options.OnFailure(err)
	}
	return s.failed()
}

func (s *Shard) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close writes a last checkpoint. Nothing else may be using the shard.
func (s *Shard) Close() error {
	err := s.Checkpoint()
	close(s.stop)
	s.workers.Wait()
	return errors.Join(err, s.closeLogs())
}

func (s *Shard) closeLogs() (err error) {
	for _, log := range s.logs {
		err = errors.Join(err, log.Close())
	}
	return err
}
