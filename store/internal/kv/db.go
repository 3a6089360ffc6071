// Package kv is an ordered key-value store: in-memory layers over Badger.
//
// A value is never empty. An empty one in a layer marks a deletion, and an
// empty one from Badger is damage, which is how Badger reports a bad value log.
package kv

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"example.com/seqstream/internal/disk"
)

// memTableBytes sets how much one transaction holds: 15% of it, which is
// 10,066,329 bytes at 12 extra an entry, and 104,857 entries. The largest legal
// mutation must fit, so this is no tuning knob.
const memTableBytes = 64 << 20

// DB is one Badger database. Every write to it is synced.
type DB struct {
	dir    string
	badger *badger.DB

	renewing sync.Mutex // orders renewals, so that latest never moves back
	mu       sync.Mutex
	latest   *snapshot
}

// snapshot is a read transaction shared by all views. Opening one waits for
// commits in flight, which apply must not do, so only writers open them.
type snapshot struct {
	txn   *badger.Txn
	users atomic.Int64
}

func (s *snapshot) release() {
	if s.users.Add(-1) == 0 {
		s.txn.Discard()
	}
}

// Open opens or creates the database in dir.
func Open(dir string, log *slog.Logger) (*DB, error) {
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	if err := removeEmptyLogs(dir); err != nil {
		return nil, err
	}
	opened, err := badger.Open(badger.DefaultOptions(dir).
		WithLogger(logger{log}).
		// Unsynced writes can leave holes in older memtables after a power loss.
		WithSyncWrites(true).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithMemTableSize(memTableBytes).
		WithNumMemtables(2).
		WithNumCompactors(2).
		// Blocks are then read in place, and the kernel is the cache. With compression,
		// reads slow down severalfold once the data outgrows the block cache.
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueLogFileSize(64 << 20))
	if err != nil {
		return nil, err
	}
	db := &DB{dir: dir, badger: opened}
	db.renew()
	return db, nil
}

// removeEmptyLogs clears up after a kill between creating a log and sizing it,
// or between emptying one and removing it. Badger refuses to open such a file.
func removeEmptyLogs(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		info, err := entry.Info()
		if err == nil && info.Size() == 0 {
			err = os.Remove(filepath.Join(dir, entry.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close must come after every view is closed.
func (db *DB) Close() error {
	db.latest.release()
	return db.badger.Close()
}

// Commit writes layer under prefix, atomically and durably.
func (db *DB) Commit(prefix string, layer *Layer) error {
	err := db.badger.Update(func(txn *badger.Txn) (err error) {
		layer.items.Scan(func(key, value string) bool {
			full := append(append(make([]byte, 0, len(prefix)+len(key)), prefix...), key...)
			if value == "" {
				err = txn.Delete(full)
			} else {
				err = txn.Set(full, []byte(value))
			}
			return err == nil
		})
		return err
	})
	if err != nil {
		return err
	}
	// Badger may have started a new log file, and does not sync its name.
	if err := disk.Sync(db.dir); err != nil {
		return err
	}
	db.renew()
	return nil
}

// Erase deletes a range in many small commits, until it is gone or stop closes.
// Badger's own DropPrefix would fail every other write while it ran.
func (db *DB) Erase(keys Range, stop <-chan struct{}) error {
	for {
		view, doomed := db.View(""), new(Layer)
		for key := range view.Scan(keys) {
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
		select {
		case <-stop:
			return nil
		default:
		}
	}
}

// CollectGarbage reclaims some of the space of overwritten values of 1 MiB and
// more, which Badger keeps outside its tree.
func (db *DB) CollectGarbage() error {
	if err := db.badger.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) {
		return err
	}
	return nil
}

// Verify reads every block of Badger's tables and checks it. Nothing else would
// report a damaged one: to Get and to iterators its keys are just missing.
func (db *DB) Verify() error { return db.badger.VerifyChecksum() }

func (db *DB) renew() {
	db.renewing.Lock()
	defer db.renewing.Unlock()
	fresh := &snapshot{txn: db.badger.NewTransaction(false)}
	fresh.users.Store(1)
	db.mu.Lock()
	stale := db.latest
	db.latest = fresh
	db.mu.Unlock()
	if stale != nil {
		stale.release()
	}
}

// logger passes on Badger's warnings and errors.
type logger struct{ log *slog.Logger }

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l logger) Warningf(format string, args ...any) {
	l.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (logger) Infof(string, ...any)  {}
func (logger) Debugf(string, ...any) {}
