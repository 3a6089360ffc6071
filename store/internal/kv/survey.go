package kv

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"
)

const (
	// surveySpans is how many parts of the keys a survey reads, each about a table.
	surveySpans = 24
	// entryOverhead is about what a table adds to a key and its value.
	entryOverhead = 16
)

// usage is the bytes of current values, and of deletions and older versions.
type usage struct{ live, dead int64 }

// span is the keys from one up to, but not including, another. Nil is no bound.
type span struct{ from, to []byte }

// survey estimates the usage of the whole database from a sample. It keeps no
// counts, so a restart forgets nothing.
func (db *DB) survey() (total usage) {
	starts := [][]byte{nil}
	for _, table := range db.badger.Tables() {
		starts = append(starts, y.ParseKey(table.Left))
	}
	slices.SortFunc(starts, bytes.Compare)
	starts = slices.CompactFunc(starts, bytes.Equal)
	bounds, spans := append(slices.Clip(starts), nil), len(starts)
	// Even steps through the keys cannot all miss a large dead range.
	sampled, offset := min(spans, surveySpans), rand.N(spans)
	for i := range sampled {
		at := (offset + i*spans/sampled) % spans
		some := db.measure(span{bounds[at], bounds[at+1]})
		total.live, total.dead = total.live+some.live, total.dead+some.dead
	}
	return usage{total.live * int64(spans) / int64(sampled), total.dead * int64(spans) / int64(sampled)}
}

// measure reads every version in a span, unless the database closes or is damaged.
func (db *DB) measure(keys span) (u usage) {
	view := db.View("")
	defer view.Close() //nolint:errcheck // Damage has the failure, for the store's upkeep to find
	defer db.survive(&view.err)
	it := view.base.txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var previous []byte
	for it.Seek(keys.from); it.Valid() && !db.isClosing(); it.Next() {
		item := it.Item()
		if keys.to != nil && bytes.Compare(item.Key(), keys.to) >= 0 {
			break
		}
		if size := item.EstimatedSize() + entryOverhead; item.IsDeletedOrExpired() || bytes.Equal(item.Key(), previous) {
			u.dead += size
		} else {
			u.live += size
		}
		previous = append(previous[:0], item.Key()...)
	}
	return u
}
