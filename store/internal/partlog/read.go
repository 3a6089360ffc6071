package partlog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
)

// Bounds returns the first offset, and the one that the next record will get.
func (l *Log) Bounds() (start, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bounds()
}

func (l *Log) bounds() (start, end int64) {
	if len(l.segments) == 0 {
		return 0, 0
	}
	return l.segments[0].Base, l.segments[len(l.segments)-1].Next
}

// Read returns whole batches, from the one that holds offset, with the bounds
// that held at the same moment. It stays within maxBytes, except that with
// atLeastOne the first batch comes whatever its size. An offset outside the
// bounds gives no batches.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (batches []byte, start, end int64, err error) {
	l.mu.Lock()
	start, end = l.bounds()
	if offset < start || offset >= end {
		l.mu.Unlock()
		return nil, start, end, nil
	}
	s := l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Next > offset })]
	search := search{
		index: l.indexOf(s), segment: s,
		past:   func(m mark) bool { return m.offset > offset },
		wanted: func(b batch) bool { return b.next() > offset },
	}
	l.mu.Unlock()
	batches, err = search.read(l.dir, int64(maxBytes), atLeastOne)
	return batches, start, end, err
}

// FindTime returns the offset and time of the first record that is no older
// than millis, or an offset of -1.
func (l *Log) FindTime(millis int64) (offset, time int64, err error) {
	l.mu.Lock()
	at := slices.IndexFunc(l.segments, func(s Segment) bool { return s.MaxTime >= millis })
	if at < 0 {
		l.mu.Unlock()
		return -1, -1, nil
	}
	search := search{
		index: l.indexOf(l.segments[at]), segment: l.segments[at],
		past:   func(m mark) bool { return m.timeBefore >= millis },
		wanted: func(b batch) bool { return b.maxTime() >= millis },
	}
	l.mu.Unlock()
	found, err := search.read(l.dir, 0, true)
	if err != nil {
		return -1, -1, err
	}
	offset, time = batch(found).firstAtOrAfter(millis)
	return offset, time, nil
}

// MaxTime returns the time of the latest record, or 0.
func (l *Log) MaxTime() (millis int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		millis = max(millis, s.MaxTime)
	}
	return millis
}

// Epochs returns where each leader epoch that wrote anything begins.
func (l *Log) Epochs() []Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []Epoch
	for _, s := range l.segments {
		all = append(all, s.Epochs...)
	}
	return slices.CompactFunc(all, func(a, b Epoch) bool { return a.Epoch == b.Epoch })
}

// search looks for a batch that the segment is known to hold.
type search struct {
	segment Segment
	index   *index
	past    func(mark) bool
	wanted  func(batch) bool
}

// read opens the file afresh, so that readers and the appender share no handle.
func (s search) read(dir string, maxBytes int64, atLeastOne bool) ([]byte, error) {
	file, err := os.Open(s.segment.Path(dir))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	batches, err := s.readFrom(file, maxBytes, atLeastOne)
	return batches, blame(file, err)
}

// blame names the file. One that ends before its checkpoint says is damaged.
func blame(file *os.File, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrDamaged
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

// Copy writes the first size bytes of a segment file to w, checking each batch,
// so that damage does not spread to another replica.
func Copy(w io.Writer, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in, b := bufio.NewReaderSize(file, 256<<10), make(batch, headerBytes)
	for ; size > 0; size -= b.size() {
		if _, err := io.ReadFull(in, b[:headerBytes]); err != nil {
			return blame(file, err)
		}
		if b.size() <= headerBytes || b.size() > size {
			return blame(file, ErrDamaged)
		}
		b = slices.Grow(b[:headerBytes], int(b.size()))[:b.size()]
		if _, err := io.ReadFull(in, b[headerBytes:]); err != nil || !b.intact() {
			return blame(file, cmp.Or(err, ErrDamaged))
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

func (s search) readFrom(file *os.File, maxBytes int64, atLeastOne bool) ([]byte, error) {
	position, first, err := s.locate(file)
	if err != nil || first.size() > maxBytes && !atLeastOne {
		return nil, err
	}
	batches := make([]byte, min(max(maxBytes, first.size()), s.segment.Size-position))
	if _, err := file.ReadAt(batches, position); err != nil {
		return nil, err
	}
	whole, offset := int64(0), first.base()
	for rest := batch(batches); len(rest) >= headerBytes && rest.size() <= int64(len(rest)); rest = rest[rest.size():] {
		if !rest.follows(offset) || !rest.intact() {
			break // the read that starts here reports it
		}
		whole, offset = whole+rest.size(), rest.next()
	}
	if whole == 0 {
		return nil, ErrDamaged
	}
	return batches[:whole], nil
}

// locate returns the position and header of the wanted batch.
func (s search) locate(file *os.File) (int64, batch, error) {
	from, err := s.index.find(file, s.segment.Size, s.past)
	if err != nil {
		return 0, nil, err
	}
	window := make([]byte, min(markEveryBytes+headerBytes, s.segment.Size-from.position))
	if _, err := file.ReadAt(window, from.position); err != nil {
		return 0, nil, err
	}
	for skipped, offset := int64(0), from.offset; skipped+headerBytes <= int64(len(window)); {
		b := batch(window[skipped:])
		if !b.follows(offset) {
			break
		}
		if s.wanted(b) {
			return from.position + skipped, b, nil
		}
		skipped, offset = skipped+b.size(), b.next()
	}
	return 0, nil, ErrDamaged
}
