package kv

// Badger checks each table block as it reads it, and then drops the error: to Get,
// to iterators and to compactions, the rest of the table is just missing. The one
// trace is that it formats y.ErrChecksumMismatch, so that error is replaced by one
// that counts. Damage to a block's own lengths gives a panic or no trace, and only
// Verify finds the latter.

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4/y"
)

// ErrBadTable is damage that may have hit any key of the database.
var ErrBadTable = errors.New("a table of documents is damaged")

// mismatches and openDBs are of the whole process.
var mismatches, openDBs atomic.Int64

type tripwire struct{ error }

func (t tripwire) Error() string {
	mismatches.Add(1)
	return t.error.Error()
}

var setTripwire = sync.OnceFunc(func() { y.ErrChecksumMismatch = tripwire{y.ErrChecksumMismatch} })

// health is what is known of a database's tables.
type health struct {
	// cleared is the count of mismatches that are known to be of other databases.
	cleared atomic.Int64
	damage  atomic.Pointer[error]

	verifying sync.Mutex
	// trustedUntil spares a burst of snapshots from each reading every table.
	trustedUntil time.Time
}

func (db *DB) condemn(cause error) error {
	db.health.damage.CompareAndSwap(nil, new(fmt.Errorf("%w, in %s: %w", ErrBadTable, db.dir, cause)))
	return *db.health.damage.Load()
}

// Damage fails for good once any read has met a bad block. It is quick.
func (db *DB) Damage() error {
	if known := db.health.damage.Load(); known != nil {
		return *known
	}
	switch {
	case mismatches.Load() == db.health.cleared.Load():
		return nil
	case openDBs.Load() == 1: // a compaction may since have dropped the evidence
		return db.condemn(errors.New("a checksum does not match"))
	}
	return db.Verify()
}

// Verify reads and checks every block, unless it has done so lately.
func (db *DB) Verify() (err error) {
	h := &db.health
	h.verifying.Lock()
	defer h.verifying.Unlock()
	began, seen := time.Now(), mismatches.Load()
	if known := h.damage.Load(); known != nil {
		return *known
	}
	if seen == h.cleared.Load() && began.Before(h.trustedUntil) {
		return nil
	}
	defer db.survive(&err) // Badger panics as it words the error
	if err := db.badger.VerifyChecksum(); err != nil {
		return db.condemn(err)
	}
	h.cleared.Store(seen)
	h.trustedUntil = time.Now().Add(20 * time.Since(began))
	return nil
}

// survive is deferred around a read of Badger's tables.
func (db *DB) survive(err *error) {
	if cause := recover(); cause != nil {
		*err = db.condemn(fmt.Errorf("a block cannot be read: %v", cause))
	}
}
