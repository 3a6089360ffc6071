package kv

// A compaction must not try to write a table that it cannot. Badger writes through
// a memory map, so a full disk kills the process. Worse, if it cannot create the
// file it drops the error, and deletes the tables that held those keys.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/notify"
)

// spareBytes is what compactions leave for checkpoints and the Raft log.
const spareBytes = 128 << 20

var errStarved = errors.New("a compaction is waiting for disk space; all that was written is safe")

// room returns how much a compaction may write.
func (db *DB) room() (int64, error) {
	free, err := db.free(db.dir)
	return free - spareBytes, err
}

// awaitRoom holds a compaction until a new table is likely to be written.
func (db *DB) awaitRoom() {
	err := db.probe()
	if err == nil {
		return
	}
	db.log.Warn("a compaction is waiting until it can write", "error", err)
	for ; err != nil; err = db.probe() {
		select {
		case <-db.closing:
			notify.Poke(db.starved)
		default:
		}
		time.Sleep(100 * time.Millisecond)
	}
	db.log.Info("a compaction goes on")
}

func (db *DB) probe() error {
	db.probing.Lock()
	defer db.probing.Unlock()
	switch room, err := db.room(); {
	case err != nil:
		return err
	case room < 0:
		return fmt.Errorf("under %d MiB of the disk is free", spareBytes>>20)
	}
	path := filepath.Join(db.dir, "PROBE")
	if err := os.WriteFile(path, nil, disk.FileMode); err != nil {
		return err
	}
	return os.Remove(path)
}
