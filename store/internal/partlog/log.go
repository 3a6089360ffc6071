// Package partlog keeps a topic partition as ready-made Kafka batches in
// segment files. It syncs and deletes nothing. The owner syncs what has changed,
// stores the segments' descriptions in its checkpoint, and passes those to Open,
// which cuts away everything later.
package partlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/fault"
	"example.com/seqstream/internal/notify"
)

// ErrDamaged reports bytes that are not what was written.
var ErrDamaged = errors.New("damaged record batch")

// Log is one partition. One goroutine changes it, and any number read.
type Log struct {
	dir string
	// Grown wakes its watchers after each append.
	Grown notify.Signal

	// Only the writer uses these.
	tail *os.File
	// changed holds the bases that TakeChanged has to report, and whether each is
	// of a new file.
	changed map[int64]bool

	mu sync.Mutex
	// start may lie inside the first segment, or below it after a compaction.
	start    int64
	segments []Segment
	gaps     Gaps
	indexes  map[indexKey]*index
}

type indexKey struct{ base, revision int64 }

// Open returns the log in dir as it was when segments described it.
func Open(dir string, start int64, segments []Segment) (*Log, error) {
	named := make(map[string]bool)
	for _, s := range segments {
		named[s.Path(dir)] = true
		info, err := os.Stat(s.Path(dir))
		switch {
		case err != nil:
		case info.Size() < s.Size:
			err = fmt.Errorf("%s has %d bytes, but the checkpoint names %d", s.Path(dir), info.Size(), s.Size)
		case info.Size() > s.Size:
			err = os.Truncate(s.Path(dir), s.Size)
		}
		if err != nil {
			return nil, err
		}
	}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if path := filepath.Join(dir, file.Name()); !named[path] {
			if err := os.Remove(path); err != nil {
				return nil, err
			}
		}
	}
	return &Log{dir: dir, start: start, segments: segments, changed: map[int64]bool{}, indexes: map[indexKey]*index{}}, nil
}

// Dir returns the directory of the segment files.
func (l *Log) Dir() string { return l.dir }

// Close releases the writer's file, which the next append opens again.
func (l *Log) Close() error {
	tail := l.tail
	if l.tail = nil; tail == nil {
		return nil
	}
	return tail.Close()
}

// Roll says when the last segment is closed: at a size, or at an age.
type Roll struct{ Bytes, Millis int64 }

// maxRecords closes a segment too, since a compaction holds all of one's keys in memory,
// and a compressed record may take a byte.
const maxRecords = 1 << 20

func (r Roll) isDue(s Segment, nowMillis int64) bool {
	return s.Size >= r.Bytes || nowMillis-s.FirstAppend >= r.Millis || s.Next-s.Base >= maxRecords
}

// Append gives b the next offsets and writes it, at a time of the log's own
// clock. It is visible to readers at once.
func (l *Log) Append(b batch.Batch, epoch int32, nowMillis int64, roll Roll) error {
	end := l.Next()
	at, s := len(l.segments), Segment{Base: end, Next: end, MaxTime: -1, FirstAppend: nowMillis}
	if at > 0 && l.segments[at-1].Next == end && !roll.isDue(l.segments[at-1], nowMillis) {
		at--
		s = l.segments[at]
	} else if err := l.Close(); err != nil {
		return err
	}
	if err := l.openTail(s); err != nil {
		return err
	}
	position := s.Size
	b.Place(end, epoch)
	if _, err := l.tail.WriteAt(b, position); err != nil {
		return err
	}
	if len(s.Epochs) == 0 || s.Epochs[len(s.Epochs)-1].Epoch != epoch {
		s.Epochs = append(s.Epochs, Epoch{epoch, end})
	}
	s.add(b)
	s.LastAppend = nowMillis
	l.changed[s.Base] = l.changed[s.Base] || position == 0

	defer l.Grown.Wake()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.indexOf(s).appended(position, b)
	l.segments = append(l.segments[:at], s)
	return nil
}

func (l *Log) openTail(s Segment) (err error) {
	if l.tail != nil {
		return nil
	}
	if err := os.MkdirAll(l.dir, disk.DirMode); err != nil {
		return err
	}
	l.tail, err = os.OpenFile(s.Path(l.dir), os.O_WRONLY|os.O_CREATE, disk.FileMode)
	return err
}

// Below returns the segments that hold nothing from offset on.
func (l *Log) Below(offset int64) []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.segments[:l.holder(offset)])
}

// Trim makes offset, which is within the bounds, the first. The log forgets the
// segments that are [Log.Below] it.
func (l *Log) Trim(offset int64) error {
	defer fault.Reach(fault.TrimApplied)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = offset
	if l.replace(0, l.holder(offset)); len(l.segments) == 0 {
		return l.Close()
	}
	return nil
}

// replace needs mu.
func (l *Log) replace(from, to int, with ...Segment) {
	for _, s := range l.segments[from:to] {
		delete(l.changed, s.Base)
		delete(l.indexes, indexKey{s.Base, s.Revision})
	}
	for _, s := range with {
		l.changed[s.Base] = true
	}
	l.segments = slices.Replace(l.segments, from, to, with...)
}

// TakeChanged returns the segments that have changed since the last call, and
// whether any is a new file.
func (l *Log) TakeChanged() (changed []Segment, created bool) {
	for i := len(l.segments) - 1; len(changed) < len(l.changed); i-- {
		if isNew, ok := l.changed[l.segments[i].Base]; ok {
			changed, created = append(changed, l.segments[i]), created || isNew
		}
	}
	slices.Reverse(changed)
	clear(l.changed)
	return changed, created
}

// indexOf keeps the indexes of the few segments that are in use.
func (l *Log) indexOf(s Segment) *index {
	const most = 16
	x := l.indexes[indexKey{s.Base, s.Revision}]
	if x != nil {
		return x
	}
	for key := range l.indexes {
		if len(l.indexes) >= most && key.base != l.segments[len(l.segments)-1].Base {
			delete(l.indexes, key)
		}
	}
	x = newIndex(s.Base)
	l.indexes[indexKey{s.Base, s.Revision}] = x
	return x
}
