// Package codec writes and reads the varint-framed binary records that the
// Raft log and the store are made of.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports a record that ends early or has bytes left over.
var ErrMalformed = errors.New("malformed record")

// Writer appends fields to a record.
type Writer []byte

// Byte appends one byte.
func (w *Writer) Byte(b byte) { *w = append(*w, b) }

// Bool appends one byte.
func (w *Writer) Bool(b bool) {
	if b {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Uint appends a varint.
func (w *Writer) Uint(n uint64) { *w = binary.AppendUvarint(*w, n) }

// Int appends a signed varint.
func (w *Writer) Int(n int64) { *w = binary.AppendVarint(*w, n) }

// Count appends the length of a list.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Text appends a string after its length.
func (w *Writer) Text(s string) {
	w.Count(len(s))
	*w = append(*w, s...)
}

// Bytes appends b as Text would.
func (w *Writer) Bytes(b []byte) {
	w.Count(len(b))
	*w = append(*w, b...)
}

// Reader takes fields off a record. After a failure every read gives a zero
// value, so a caller checks once, with Finish.
type Reader struct {
	rest   string
	failed bool
}

// NewReader reads record. The strings that it returns share record's memory.
func NewReader(record string) *Reader { return &Reader{rest: record} }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.rest == "" {
		r.failed = true
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Count reads the length of a list whose items take at least a byte each, so
// that a damaged count cannot cause a huge allocation.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.fail()
		return 0
	}
	return int(n)
}

// Text reads a string.
func (r *Reader) Text() string {
	n := r.Count()
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

// Rest reads all that is left.
func (r *Reader) Rest() string {
	s := r.rest
	r.rest = ""
	return s
}

// Finish reports whether the record held exactly the fields that were read.
func (r *Reader) Finish() error {
	if r.failed || r.rest != "" {
		return ErrMalformed
	}
	return nil
}

func (r *Reader) fail() { r.rest, r.failed = "", true }
