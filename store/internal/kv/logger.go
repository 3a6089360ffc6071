package kv

// Badger has no hooks in its compactions and writes, but it logs at the points where
// one is needed. Tests fail if a release of Badger changes such a line.

import (
	"fmt"
	"strings"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/notify"
)

const (
	// tableBuilt comes before a compaction writes each table.
	tableBuilt = "[%d] LOG Compact. Added %d keys. Skipped %d keys. Iteration took: %v"
	// flattenRound comes before each step of Flatten, on its caller's goroutine.
	flattenRound = "\n"
	// valuesWritten comes between a write's value log and its memtable, and keysWritten after both.
	valuesWritten = "Writing to memtable"
	keysWritten   = "Sending updates to subscribers"
	// valuesUnsynced comes before valuesWritten, if the value log could not be synced.
	valuesUnsynced = "Error while curlf sync: %v\n"
)

// logger passes on Badger's warnings and errors.
type logger struct{ db *DB }

func (l logger) Errorf(format string, args ...any) {
	l.db.log.Error("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
	if format == valuesUnsynced {
		halt(fmt.Errorf(format, args...))
	}
}

// halt is the only way to keep Badger from storing a pointer to a value that is not
// durable. A write to a full disk ends the process too.
func halt(cause error) {
	panic(fmt.Errorf("the disk failed under a write of documents: %w", cause))
}

func (l logger) Warningf(format string, args ...any) {
	l.db.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l logger) Infof(format string, _ ...any) {
	if format == flattenRound {
		l.db.beforeStep()
	}
}

func (l logger) Debugf(format string, _ ...any) {
	switch {
	case format == tableBuilt:
		notify.Poke(l.db.collect)
		l.db.awaitRoom()
	case (format == valuesWritten || format == keysWritten) && l.db.rewriting.Load():
		if err := disk.Sync(l.db.dir); err != nil {
			halt(err)
		}
	}
}
