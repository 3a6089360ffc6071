// Package partlog keeps a topic partition as ready-made Kafka batches in
// segment files. Appends are not synced. The owner syncs them, stores the
// segments' descriptions in its checkpoint, and passes those to Open, which
// cuts away everything later.
package partlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/seqstream/internal/disk"
)

// Log is one partition. One goroutine appends, and any number read.
type Log struct {
	dir          string
	segmentBytes int64

	// Only the appender uses these.
	tail         *os.File
	firstChanged int // the first segment that TakeChanged has to report

	mu       sync.Mutex
	segments []Segment
	indexes  map[int64]*index // by segment base
}

// Open returns the log in dir as it was when segments described it. A segment
// is closed once it holds segmentBytes.
func Open(dir string, segments []Segment, segmentBytes int64) (*Log, error) {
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
	return &Log{dir: dir, segmentBytes: segmentBytes, segments: segments, firstChanged: len(segments), indexes: map[int64]*index{}}, nil
}

// Close releases the appender's file. Reads still work.
func (l *Log) Close() error {
	tail := l.tail
	if l.tail = nil; tail == nil {
		return nil
	}
	return tail.Close()
}

// Append writes the builder's records as one batch and empties it. They are
// visible to readers at once.
func (l *Log) Append(records *Builder, epoch int32) error {
	_, end := l.Bounds()
	at, s := len(l.segments), Segment{Base: end, Next: end}
	if at > 0 && l.segments[at-1].Size < l.segmentBytes {
		at--
		s = l.segments[at]
	} else if err := l.Close(); err != nil {
		return err
	}
	if err := l.openTail(s); err != nil {
		return err
	}
	b, position := records.finish(end, epoch), s.Size
	if _, err := l.tail.WriteAt(b, position); err != nil {
		return err
	}
	if len(s.Epochs) == 0 || s.Epochs[len(s.Epochs)-1].Epoch != epoch {
		s.Epochs = append(s.Epochs, Epoch{epoch, end})
	}
	s.Next, s.Size, s.MaxTime = b.next(), position+b.size(), max(s.MaxTime, b.maxTime())
	l.firstChanged = min(l.firstChanged, at)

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

// TakeChanged returns the segments that have grown since the last call.
func (l *Log) TakeChanged() []Segment {
	changed := slices.Clone(l.segments[l.firstChanged:])
	l.firstChanged = len(l.segments)
	return changed
}

// indexOf keeps the indexes of the few segments that are in use.
func (l *Log) indexOf(s Segment) *index {
	const most = 16
	x := l.indexes[s.Base]
	if x != nil {
		return x
	}
	for base := range l.indexes {
		if len(l.indexes) >= most && base != l.segments[len(l.segments)-1].Base {
			delete(l.indexes, base)
		}
	}
	x = newIndex(s.Base)
	l.indexes[s.Base] = x
	return x
}
