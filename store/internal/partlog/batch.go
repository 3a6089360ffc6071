package partlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Where the fields of a Kafka record batch, magic 2, begin.
const (
	atLength    = 8
	atEpoch     = 12
	atMagic     = 16
	atChecksum  = 17
	atChecked   = 21 // the checksum covers everything from here
	atLastDelta = 23
	atFirstTime = 27
	atMaxTime   = 35
	atProducer  = 43
	atCount     = 57
	headerBytes = 61

	magic = 2
)

var (
	bigEndian  = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrDamaged reports bytes that are not what was written.
	ErrDamaged = errors.New("damaged record batch")
)

// batch is the bytes of a record batch, or at least of its header.
type batch []byte

func (b batch) base() int64      { return int64(bigEndian.Uint64(b)) }
func (b batch) size() int64      { return atEpoch + int64(bigEndian.Uint32(b[atLength:])) }
func (b batch) next() int64      { return b.base() + int64(bigEndian.Uint32(b[atLastDelta:])) + 1 }
func (b batch) firstTime() int64 { return int64(bigEndian.Uint64(b[atFirstTime:])) }
func (b batch) maxTime() int64   { return int64(bigEndian.Uint64(b[atMaxTime:])) }

// follows reports whether b looks like the header of the batch at offset.
func (b batch) follows(offset int64) bool {
	return b[atMagic] == magic && b.base() == offset && b.size() > headerBytes
}

func (b batch) intact() bool {
	return crc32.Checksum(b[atChecked:b.size()], castagnoli) == bigEndian.Uint32(b[atChecksum:])
}

// firstAtOrAfter returns the offset and time of the first record that is no
// older than millis. The batch must be intact, and must hold one.
func (b batch) firstAtOrAfter(millis int64) (offset, time int64) {
	offset = b.base()
	for records := b[headerBytes:]; ; offset++ {
		length, skip := binary.Varint(records)
		delta, _ := binary.Varint(records[skip+1:]) // after the attributes
		if time = b.firstTime() + delta; time >= millis {
			return offset, time
		}
		records = records[skip+int(length):]
	}
}

// Header is a record header.
type Header struct{ Name, Value string }

// Record is a Kafka record.
type Record struct {
	Key, Value         string
	NullKey, NullValue bool
	Headers            []Header
	TimeMillis         int64
}

// Builder gathers records into one uncompressed batch. The zero value is empty.
type Builder struct {
	bytes, scratch     []byte
	count              int
	firstTime, maxTime int64
}

// Empty reports whether there is nothing to append.
func (b *Builder) Empty() bool { return b.count == 0 }

// Add appends a record to the batch.
func (b *Builder) Add(r *Record) {
	if b.count == 0 {
		b.bytes = append(b.bytes[:0], make([]byte, headerBytes)...)
		b.firstTime, b.maxTime = r.TimeMillis, r.TimeMillis
	}
	b.maxTime = max(b.maxTime, r.TimeMillis)

	body := b.scratch[:0]
	body = append(body, 0) // attributes
	body = binary.AppendVarint(body, r.TimeMillis-b.firstTime)
	body = binary.AppendVarint(body, int64(b.count))
	body = appendNullable(body, r.Key, r.NullKey)
	body = appendNullable(body, r.Value, r.NullValue)
	body = binary.AppendVarint(body, int64(len(r.Headers)))
	for _, header := range r.Headers {
		body = appendNullable(appendNullable(body, header.Name, false), header.Value, false)
	}
	b.bytes = append(binary.AppendVarint(b.bytes, int64(len(body))), body...)
	b.scratch = body
	b.count++
}

func appendNullable(dst []byte, text string, null bool) []byte {
	if null {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

// finish completes the header and empties the builder. The batch is valid until
// the next Add.
func (b *Builder) finish(base int64, epoch int32) batch {
	out := b.bytes
	bigEndian.PutUint64(out, uint64(base))
	bigEndian.PutUint32(out[atLength:], uint32(len(out)-atEpoch))
	bigEndian.PutUint32(out[atEpoch:], uint32(epoch))
	out[atMagic] = magic
	bigEndian.PutUint32(out[atLastDelta:], uint32(b.count-1))
	bigEndian.PutUint64(out[atFirstTime:], uint64(b.firstTime))
	bigEndian.PutUint64(out[atMaxTime:], uint64(b.maxTime))
	for i := atProducer; i < atCount; i++ {
		out[i] = 0xff // no producer id, epoch or sequence
	}
	bigEndian.PutUint32(out[atCount:], uint32(b.count))
	bigEndian.PutUint32(out[atChecksum:], crc32.Checksum(out[atChecked:], castagnoli))

	b.count = 0
	if cap(out) > 64<<10 { // an idle topic should not keep its largest batch
		b.bytes, b.scratch = nil, nil
	}
	return out
}
