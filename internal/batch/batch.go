// Package batch reads, checks and writes Kafka record batches, of magic 2. They
// are stored as they are served, so the attributes and producer fields that
// transactions need have their place already.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Where the fields of a batch begin.
const (
	atLength        = 8
	atEpoch         = 12
	atMagic         = 16
	atChecksum      = 17
	atAttributes    = 21 // the checksum covers everything from here
	atLastDelta     = 23
	atFirstTime     = 27
	atMaxTime       = 35
	atProducer      = 43
	atProducerEpoch = 51
	atSequence      = 53
	atCount         = 57

	// HeaderBytes is where its records begin.
	HeaderBytes = 61

	magic = 2
)

// The bits of the attributes.
const (
	codecBits     = 0x07
	appendTimeBit = 0x08
	// transactionBits mark a transaction's records, and its control batches.
	transactionBits = 0x30
)

var (
	bigEndian  = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is the bytes of a record batch, or at least of its header.
type Batch []byte

func (b Batch) int32At(at int) int32 { return int32(bigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(bigEndian.Uint64(b[at:])) }
func (b Batch) attributes() uint16   { return bigEndian.Uint16(b[atAttributes:]) }

// Base returns the first offset.
func (b Batch) Base() int64 { return b.int64At(0) }

// Next returns the offset after the last.
func (b Batch) Next() int64 { return b.Base() + int64(b.int32At(atLastDelta)) + 1 }

// Size returns the length of the whole batch.
func (b Batch) Size() int64 { return atEpoch + int64(bigEndian.Uint32(b[atLength:])) }

// MaxTime returns the time of the latest record.
func (b Batch) MaxTime() int64 { return b.int64At(atMaxTime) }

// IsPlausible reports whether b looks like a header.
func (b Batch) IsPlausible() bool { return b[atMagic] == magic && b.Size() > HeaderBytes }

// IsIntact reports whether a whole batch has its checksum.
func (b Batch) IsIntact() bool {
	return crc32.Checksum(b[atAttributes:b.Size()], castagnoli) == bigEndian.Uint32(b[atChecksum:])
}

// Producer is an idempotent producer, and the sequence numbers of one of its batches.
type Producer struct {
	// ID is negative for a producer that is not idempotent.
	ID          int64
	Epoch       int16
	First, Last int32
}

// Producer returns who wrote the batch.
func (b Batch) Producer() Producer {
	first := b.int32At(atSequence)
	return Producer{b.int64At(atProducer), int16(bigEndian.Uint16(b[atProducerEpoch:])), first, (first + b.int32At(atLastDelta)) & math.MaxInt32}
}

// Place gives the batch its offset and its leader epoch.
func (b Batch) Place(base int64, epoch int32) {
	bigEndian.PutUint64(b, uint64(base))
	bigEndian.PutUint32(b[atEpoch:], uint32(epoch))
}

// SetAppendTime gives every record the time at which it was stored.
func (b Batch) SetAppendTime(millis int64) {
	bigEndian.PutUint16(b[atAttributes:], b.attributes()|appendTimeBit)
	bigEndian.PutUint64(b[atMaxTime:], uint64(millis))
	b.seal()
}

// seal sets the length and the checksum.
func (b Batch) seal() {
	bigEndian.PutUint32(b[atLength:], uint32(len(b)-atEpoch))
	bigEndian.PutUint32(b[atChecksum:], crc32.Checksum(b[atAttributes:], castagnoli))
}

// End returns the offset that follows whole batches that were read from an offset.
func End(batches []byte, from int64) int64 {
	for b := Batch(batches); len(b) >= HeaderBytes; b = b[b.Size():] {
		from = b.Next()
	}
	return from
}
