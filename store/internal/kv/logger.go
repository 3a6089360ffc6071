package kv

// Badger has no hooks in its compactions, but it logs at the two points where one
// is needed. Tests fail if a release of Badger changes either line.

import (
	"fmt"
	"strings"

	"example.com/seqstream/internal/notify"
)

const (
	// tableBuilt comes before a compaction writes each table.
	tableBuilt = "[%d] LOG Compact. Added %d keys. Skipped %d keys. Iteration took: %v"
	// flattenRound comes before each step of Flatten, on its caller's goroutine.
	flattenRound = "\n"
)

// logger passes on Badger's warnings and errors.
type logger struct{ db *DB }

func (l logger) Errorf(format string, args ...any) {
	l.db.log.Error("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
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
	if format == tableBuilt {
		notify.Poke(l.db.collect)
		l.db.awaitRoom()
	}
}
