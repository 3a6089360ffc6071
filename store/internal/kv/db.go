// Package kv is an ordered key-value store: in-memory layers over Badger.
//
// A value is never empty. An empty one in a layer marks a deletion, and an
// empty one from Badger is damage, which is how Badger reports a bad value log.
package kv

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/notify"
)

// memTableBytes sets how much one transaction holds: 15% of it, which is
// 10,066,329 bytes at 12 extra an entry, and 104,857 entries. The largest legal
// mutation must fit, so this is no tuning knob.
const memTableBytes = 64 << 20

// LargeValueBytes is the size from which a value goes to the value log, and takes no
// room in its transaction. Badger allows no more.
const LargeValueBytes = 1 << 20

// DB is one Badger database. Every write to it is synced.
type DB struct {
	dir    string
	log    *slog.Logger
	badger *badger.DB
	health health
	// These are memTableBytes and disk.Free, except in tests.
	memTable int64
	free     func(path string) (int64, error)

	// committing keeps a commit from resting on a log file whose name is not yet synced,
	// and orders renewals, so that latest never moves back.
	committing sync.Mutex
	// failure stays set. A failed sync leaves a hole in the log, and a start would drop
	// every commit after it.
	failure error
	// link numbers the last commit.
	link uint64
	// rewriting is set while Badger moves values by commits of its own.
	rewriting atomic.Bool

	mu     sync.Mutex
	latest *snapshot
	// older holds the earlier snapshots that may still have users, oldest first.
	older   []*snapshot
	written Cost

	// erased counts what Erase has deleted and reclaim has not yet dropped.
	erased atomic.Int64
	// logged counts what has gone to the value log since the last survey.
	logged atomic.Int64
	// beforeStep belongs to the flatten in progress.
	beforeStep func()
	probing    sync.Mutex
	closing    chan struct{}
	// starved hears that a compaction holds up Close for want of room.
	starved chan struct{}
	collect chan struct{}
	workers sync.WaitGroup
}

// snapshot is a read transaction shared by all views. Opening one waits for
// commits in flight, which apply must not do, so only writers open them.
type snapshot struct {
	txn   *badger.Txn
	users atomic.Int64
}

func (s *snapshot) isUnused() bool { return s.users.Load() == 0 }

func (s *snapshot) release() {
	if s.users.Add(-1) == 0 {
		s.txn.Discard()
	}
}

// Open opens or creates the database in dir.
func Open(dir string, log *slog.Logger) (*DB, error) {
	db, err := open(dir, log, memTableBytes, disk.Free)
	if err == nil {
		db.workers.Go(db.reclaimLoop)
		db.workers.Go(db.collectLoop)
	}
	return db, err
}

func open(dir string, log *slog.Logger, memTable int64, free func(string) (int64, error)) (*DB, error) {
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	db := &DB{
		dir: dir, log: log, memTable: memTable, free: free,
		closing: make(chan struct{}), starved: make(chan struct{}, 1), collect: make(chan struct{}, 1),
	}
	setTripwire()
	db.health.cleared.Store(mismatches.Load())
	opened, err := openDurably(badger.DefaultOptions(dir).
		WithLogger(logger{db}).
		// Unsynced writes can leave holes in older memtables after a power loss.
		WithSyncWrites(true).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithMemTableSize(memTable).
		WithValueThreshold(LargeValueBytes).
		WithNumMemtables(2).
		WithNumCompactors(2).
		// Four make the backlog that memory.go avoids.
		WithNumLevelZeroTables(3).
		// Blocks are then read in place, and the kernel is the cache. With compression,
		// reads slow down severalfold once the data outgrows the block cache.
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueLogFileSize(memTable))
	if err != nil {
		return nil, err
	}
	db.badger = opened
	openDBs.Add(1)
	db.renew()
	if err := db.findLink(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close must come after every view is closed.
func (db *DB) Close() error {
	defer openDBs.Add(-1)
	close(db.closing)
	closed := make(chan error, 1)
	go func() {
		db.workers.Wait()
		db.latest.release()
		closed <- db.badger.Close()
	}()
	select {
	case err := <-closed:
		return err
	case <-db.starved:
		return errStarved
	}
}

func (db *DB) isClosing() bool {
	select {
	case <-db.closing:
		return true
	default:
		return false
	}
}

// Commit writes layer under prefix, atomically and durably.
func (db *DB) Commit(prefix string, layer *Layer) error {
	db.mu.Lock()
	if quarter := int(db.memTable / 4); db.written.Bytes%quarter+layer.Cost.Bytes >= quarter {
		notify.Poke(db.collect)
	}
	db.written = db.written.Plus(layer.Cost)
	db.mu.Unlock()
	return db.update(func(txn *badger.Txn) (err error) {
		layer.items.Scan(func(key, value string) bool {
			full := append(append(make([]byte, 0, len(prefix)+len(key)), prefix...), key...)
			if value == "" {
				err = txn.Delete(full)
			} else {
				err = txn.Set(full, []byte(value))
			}
			if len(value) >= LargeValueBytes {
				db.logged.Add(int64(len(value)))
			}
			return err == nil
		})
		return err
	})
}

func (db *DB) update(write func(*badger.Txn) error) error {
	txn := db.badger.NewTransaction(true)
	defer txn.Discard()
	if err := write(txn); err != nil {
		return err
	}
	db.committing.Lock()
	defer db.committing.Unlock()
	if db.failure == nil {
		db.failure = db.commitLinked(txn)
	}
	if db.failure == nil { // Badger may have started a new log file
		db.failure = disk.Sync(db.dir)
	}
	if db.failure == nil {
		db.renew()
	}
	return db.failure
}

// Erase deletes a range in many small commits, until it is gone or stop closes.
// The space comes back later. Badger's own DropPrefix would fail every other write
// while it ran.
func (db *DB) Erase(keys Range, stop <-chan struct{}) error {
	for {
		view, doomed, bytes := db.View(""), new(Layer), 0
		for key, value := range view.Scan(keys) {
			bytes += len(key) + len(value)
			if doomed.Set(key, ""); doomed.Cost.Exceeds(Cost{Bytes: 1 << 20, Entries: 10_000}) {
				keys.From = key
				break
			}
		}
		if err := view.Close(); err != nil || doomed.Cost.Entries == 0 {
			return err
		}
		if err := db.Commit("", doomed); err != nil {
			return err
		}
		db.erased.Add(int64(bytes))
		select {
		case <-stop:
			return nil
		default:
		}
	}
}

// Size returns the bytes in Badger's tables, dead ones too.
func (db *DB) Size() (bytes int64) {
	for _, level := range db.badger.Levels() {
		bytes += level.Size
	}
	return bytes
}

func (db *DB) writtenSoFar() Cost {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.written
}

func (db *DB) renew() {
	fresh := &snapshot{txn: db.badger.NewTransaction(false)}
	fresh.users.Store(1)
	db.mu.Lock()
	stale := db.latest
	if db.latest = fresh; stale != nil {
		db.older = append(slices.DeleteFunc(db.older, (*snapshot).isUnused), stale)
	}
	db.mu.Unlock()
	if stale != nil {
		stale.release()
	}
}

// oldestView returns the lowest version that is being read.
func (db *DB) oldestView() uint64 {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.older = slices.DeleteFunc(db.older, (*snapshot).isUnused); len(db.older) > 0 {
		return db.older[0].txn.ReadTs()
	}
	return db.latest.txn.ReadTs()
}
