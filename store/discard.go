package store

import (
	"errors"
	"fmt"
	"os"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

// Damage is the failure of a replica whose stored bytes are not what was written.
// Damage to what all replicas share counts as the metadata group's.
type Damage struct {
	Shard int
	error
}

func (d Damage) Unwrap() error { return d.error }

func markDamage(shard int, err error) error {
	if errors.Is(err, kv.ErrBadTable) {
		return Damage{route.Meta, err}
	}
	for _, kind := range []error{partlog.ErrDamaged, kv.ErrDamaged, codec.ErrMalformed, os.ErrNotExist} {
		if errors.Is(err, kind) {
			return Damage{shard, err}
		}
	}
	return err
}

// Retire closes a shard that is about to be discarded. Unlike Close, it may meet
// readers: those that come after it are refused with the given error.
func (s *Shard) Retire(refusal error) error {
	s.failure.Store(&refusal)
	close(s.stop)
	s.workers.Wait()
	s.applying.Lock()
	defer s.applying.Unlock()
	s.flushing.Lock() // a checkpoint under way must not outlast the discarding
	defer s.flushing.Unlock()
	return s.closeLogs()
}

// Holds reports whether the shard has been opened, and not discarded since.
func (db *DB) Holds(shard int) bool {
	_, err := os.Stat(db.shardDir(shard))
	return err == nil
}

// Discard empties a shard that is not open, in one write. Its keys stay on disk
// until Reclaim.
func (db *DB) Discard(shard int) error {
	current, err := db.currentGeneration(shard)
	if err == nil { // the very next one may hold part of a snapshot
		err = db.set(generationKey(shard), fmt.Sprint(current.number+2))
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(db.shardDir(shard))
}

// Reclaim erases the keys that Discard left, until stop closes.
func (db *DB) Reclaim(shard int, stop <-chan struct{}) error {
	current, err := db.currentGeneration(shard)
	if err != nil {
		return err
	}
	return markDamage(route.Meta, db.kv.Erase(kv.Range{From: shardPrefix(shard), To: current.prefix}, stop))
}
