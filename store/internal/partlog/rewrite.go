package partlog

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/fault"
)

// Scan visits the batches of a segment's file, and checks each: also its offset, which
// its checksum leaves out. A batch is valid only during its visit.
func Scan(path string, s Segment, visit func(batch.Batch) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in, b := bufio.NewReaderSize(file, int(min(s.Size, 256<<10))), make(batch.Batch, batch.HeaderBytes)
	for size, offset := s.Size, s.Base; size > 0; size, offset = size-b.Size(), b.Next() {
		if _, err := io.ReadFull(in, b[:batch.HeaderBytes]); err != nil {
			return blame(file, err)
		}
		if !s.continues(offset, b) || b.Size() > size {
			return blame(file, ErrDamaged)
		}
		b = slices.Grow(b[:batch.HeaderBytes], int(b.Size()))[:b.Size()]
		if _, err := io.ReadFull(in, b[batch.HeaderBytes:]); err != nil || !b.IsIntact() {
			return blame(file, cmp.Or(err, ErrDamaged))
		}
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}

// Rewrite replaces consecutive closed segments with one that has what edit leaves
// of each batch, under a new name, or with none. tombstones describes those that stay.
func (l *Log) Rewrite(from, to int, tombstones Span, edit func(batch.Batch) (batch.Batch, error)) error {
	inputs := l.segments[from:to]
	out := Segment{
		Base: inputs[0].Base, Revision: inputs[0].Revision + 1, MaxTime: -1, Tombstones: tombstones,
		FirstAppend: inputs[0].FirstAppend, LastAppend: inputs[len(inputs)-1].LastAppend,
	}
	file, err := os.OpenFile(out.Path(l.dir), os.O_WRONLY|os.O_CREATE|os.O_EXCL, disk.FileMode)
	if err != nil {
		return err
	}
	fault.Reach(fault.CompactionFileCreated)
	w := bufio.NewWriterSize(file, 256<<10)
	for _, s := range inputs {
		out.Epochs = compactEpochs(append(out.Epochs, s.Epochs...))
		err = errors.Join(err, Scan(s.Path(l.dir), s, func(b batch.Batch) error {
			kept, err := edit(b)
			if len(kept) > 0 {
				out.add(kept)
				_, err = w.Write(kept)
			}
			return err
		}))
	}
	if err := errors.Join(err, w.Flush(), file.Close()); err != nil {
		return err
	}
	fault.Reach(fault.CompactionFileWritten)
	defer fault.Reach(fault.CompactionApplied)
	l.mu.Lock()
	defer l.mu.Unlock()
	if out.Size == 0 {
		l.replace(from, to)
		return os.Remove(file.Name())
	}
	l.replace(from, to, out)
	return nil
}
