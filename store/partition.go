package store

import (
	"errors"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/store/internal/partlog"
)

// Partition is a partition that a shard holds. It holds committed records only.
type Partition struct {
	shard *Shard
	id    command.Log
	log   *partlog.Log
}

// Partition returns a log, if the shard has it.
func (s *Shard) Partition(id command.Log) (Partition, bool) {
	log := s.published.Load().logs[id]
	return Partition{s, id, log}, log != nil && s.failed() == nil
}

// Holds reports whether p is still the shard's log of its partition.
func (s *Shard) Holds(p Partition) bool {
	current, ok := s.Partition(p.id)
	return ok && current == p
}

// Epoch returns the Kafka leader epoch of a Raft term.
func Epoch(term uint64) int32 { return int32(term) }

// Bounds returns the first offset, and the one after the last record.
func (p Partition) Bounds() (start, end int64) { return p.log.Bounds() }

// Next returns the offset that the next record will get.
func (p Partition) Next() int64 { return p.log.Next() }

// Gaps are the offsets that restores have passed over.
type Gaps = partlog.Gaps

// Gaps returns the partition's.
func (p Partition) Gaps() Gaps { return p.log.Gaps() }

// IsLost reports whether a reader at offset has read history that a restore lost.
func (p Partition) IsLost(offset int64) bool {
	_, lost := p.log.Gaps().Around(offset)
	return lost
}

// Read returns whole record batches, from the one that holds offset, with the
// bounds that held at the same moment. It stays within maxBytes, except that
// with atLeastOne the first batch comes whatever its size.
func (p Partition) Read(offset int64, maxBytes int, atLeastOne bool) (batches []byte, start, end int64, err error) {
	batches, start, end, err = p.log.Read(offset, maxBytes, atLeastOne)
	return batches, start, end, p.shard.failIfDamaged(err)
}

// FindTime returns the offset and time of the first record that is no older
// than millis, or an offset of -1.
func (p Partition) FindTime(millis int64) (offset, time int64, err error) {
	offset, time, err = p.log.FindTime(millis)
	return offset, time, p.shard.failIfDamaged(err)
}

// failIfDamaged stops the replica, so that a sound one takes over its readers.
func (s *Shard) failIfDamaged(err error) error {
	if errors.Is(err, partlog.ErrDamaged) {
		return s.Fail(err)
	}
	return err
}

// Watch sends on wake after each append, until stop is called.
func (p Partition) Watch(wake chan<- struct{}) (stop func()) { return p.log.Grown.Watch(wake) }

// MaxTime returns the time of the latest record, or 0.
func (p Partition) MaxTime() int64 { return p.log.MaxTime() }

// Epochs yields each leader epoch that wrote anything, with its first offset.
func (p Partition) Epochs(yield func(epoch int32, start int64) bool) {
	for _, e := range p.log.Epochs() {
		if !yield(e.Epoch, e.Start) {
			return
		}
	}
}
