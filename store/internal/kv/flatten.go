package kv

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"
)

// flatten is Badger's Flatten, which cannot be cancelled, and under steady writes
// may never end. So it runs on a goroutine that is ended between two steps; it
// holds no lock there, and restarts Badger's own compactions as it unwinds.
func (db *DB) flatten() (err error) {
	// As many writes as this push the deletions down by themselves.
	limit := int64(db.writtenSoFar().Bytes) + max(db.Size()/4, 4*db.memTable)
	db.beforeStep = func() {
		if db.isClosing() || int64(db.writtenSoFar().Bytes) > limit {
			err = errPutOff
		} else if !db.nextStepFits() {
			err = errNoRoom
		}
		if err != nil {
			runtime.Goexit()
		}
	}
	var flattening sync.WaitGroup
	flattening.Go(func() { err = db.badger.Flatten(1) })
	flattening.Wait()
	return err
}

// nextStepFits foresees which tables Flatten merges next. It writes all of their
// successors before it deletes any, and a few scattered keys can span most tables.
func (db *DB) nextStepFits() bool {
	tables := db.badger.Tables()
	if len(tables) == 0 || tables[0].Level == db.badger.Opts().MaxLevels-1 {
		return true
	}
	top := slices.DeleteFunc(slices.Clone(tables), func(t badger.TableInfo) bool { return t.Level != tables[0].Level })
	below := tables[len(top):]
	if tables[0].Level > 0 {
		oldest := slices.MinFunc(top, func(a, b badger.TableInfo) int { return cmp.Compare(a.MaxVersion, b.MaxVersion) })
		top = slices.DeleteFunc(top, func(t badger.TableInfo) bool { return t.MaxVersion != oldest.MaxVersion })
	}
	merged, keys := top, spanOf(top)
	for _, t := range below {
		if t.Level == below[0].Level && spanOf([]badger.TableInfo{t}).overlaps(keys) {
			merged = append(merged, t)
		}
	}
	room, _ := db.room()
	size := int64(0)
	for _, t := range merged {
		size += int64(t.OnDiskSize)
	}
	return size <= room || db.measure(spanOf(merged)).live <= room
}

func spanOf(tables []badger.TableInfo) span {
	from, last := y.ParseKey(tables[0].Left), y.ParseKey(tables[0].Right)
	for _, t := range tables {
		if left := y.ParseKey(t.Left); bytes.Compare(left, from) < 0 {
			from = left
		}
		if right := y.ParseKey(t.Right); bytes.Compare(right, last) > 0 {
			last = right
		}
	}
	return span{from, append(slices.Clip(last), 0)}
}

func (s span) overlaps(other span) bool {
	return bytes.Compare(s.from, other.to) < 0 && bytes.Compare(other.from, s.to) < 0
}
