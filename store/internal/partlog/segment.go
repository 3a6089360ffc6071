package partlog

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/codec"
)

// Segment describes one file of a log. A checkpoint stores it, and only the
// bytes that it names count.
type Segment struct {
	// Base is the first offset, and Next the one after the last.
	Base, Next int64
	Size       int64
	MaxTime    int64
	// FirstAppend and LastAppend are by the log's own clock, in milliseconds.
	FirstAppend, LastAppend int64
	// Revision counts the compactions. After one, offsets have gaps, also at Base.
	Revision int64
	// Tombstones is when compaction first met those that the segment has.
	Tombstones Span
	// Epochs says where each leader epoch begins within the file.
	Epochs []Epoch
}

// Span is a period in milliseconds. The zero value is none.
type Span struct{ From, To int64 }

func (s *Segment) add(b batch.Batch) {
	s.Next, s.Size, s.MaxTime = b.Next(), s.Size+b.Size(), max(s.MaxTime, b.MaxTime())
}

// continues reports whether b looks like the header of the batch after offset - 1.
func (s *Segment) continues(offset int64, b batch.Batch) bool {
	return b.IsPlausible() && (b.Base() == offset || s.Revision > 0 && b.Base() > offset && b.Next() <= s.Next)
}

func compactEpochs(epochs []Epoch) []Epoch {
	return slices.CompactFunc(epochs, func(a, b Epoch) bool { return a.Epoch == b.Epoch })
}

// Epoch is the first offset written under a leader epoch.
type Epoch struct {
	Epoch int32
	Start int64
}

// Path returns the segment's file in a log's directory.
func (s Segment) Path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%020d.%d.log", s.Base, s.Revision))
}

// Encode returns the stored form.
func (s Segment) Encode() string {
	var w codec.Writer
	for _, n := range []int64{s.Base, s.Next, s.Size, s.MaxTime, s.FirstAppend, s.LastAppend, s.Revision, s.Tombstones.From, s.Tombstones.To} {
		w.Int(n)
	}
	w.Count(len(s.Epochs))
	for _, e := range s.Epochs {
		w.Int(int64(e.Epoch))
		w.Int(e.Start)
	}
	return string(w)
}

// DecodeSegment reads what Encode wrote.
func DecodeSegment(stored string) (Segment, error) {
	r := codec.NewReader(stored)
	s := Segment{
		Base: r.Int(), Next: r.Int(), Size: r.Int(), MaxTime: r.Int(), FirstAppend: r.Int(), LastAppend: r.Int(),
		Revision: r.Int(), Tombstones: Span{r.Int(), r.Int()},
	}
	for range r.Count() {
		s.Epochs = append(s.Epochs, Epoch{int32(r.Int()), r.Int()})
	}
	return s, r.Finish()
}

// markEveryBytes is how far a reader may have to walk from a mark.
const markEveryBytes = 16 << 10

// A mark is the start of a batch, and the latest record time before it.
type mark struct{ position, offset, timeBefore int64 }

// index finds offsets and times in a segment. It lives in memory only, and a
// reader builds whatever part of it is missing, so it can never disagree with
// the file and costs nothing at startup.
type index struct {
	mu    sync.Mutex
	marks []mark
	end   mark
}

func newIndex(base int64) *index { return &index{end: mark{0, base, math.MinInt64}} }

func (x *index) add(b batch.Batch) {
	if len(x.marks) == 0 || x.end.position-x.marks[len(x.marks)-1].position >= markEveryBytes {
		x.marks = append(x.marks, x.end)
	}
	x.end = mark{x.end.position + b.Size(), b.Next(), max(x.end.timeBefore, b.MaxTime())}
}

// appended saves readers a scan, but never makes the writer wait for one.
func (x *index) appended(position int64, b batch.Batch) {
	if x.mu.TryLock() {
		if x.end.position == position {
			x.add(b)
		}
		x.mu.Unlock()
	}
}

// find returns the last mark that is not past what the caller looks for.
func (x *index) find(file *os.File, s *Segment, past func(mark) bool) (mark, error) {
	size := s.Size
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.end.position < size {
		rest := bufio.NewReaderSize(io.NewSectionReader(file, x.end.position, size-x.end.position), 64<<10)
		for x.end.position < size {
			header, err := rest.Peek(batch.HeaderBytes)
			if err != nil {
				return mark{}, err
			}
			b := batch.Batch(header)
			if !s.continues(x.end.offset, b) || x.end.position+b.Size() > size {
				return mark{}, ErrDamaged
			}
			x.add(b)
			if _, err := rest.Discard(int(b.Size())); err != nil {
				return mark{}, err
			}
		}
	}
	after := sort.Search(len(x.marks), func(i int) bool { return past(x.marks[i]) })
	return x.marks[max(after-1, 0)], nil
}
