package backupfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"example.com/seqstream/internal/limits"
)

// Kind says what a frame holds. The values are stored.
type Kind byte

// The kinds of frame.
const (
	KindManifest Kind = 'M'
	KindShard    Kind = 'S'
	// KindSnapshot is a piece of a snapshot. An empty one shows that the sender is still there.
	KindSnapshot Kind = 'B'
	KindEntry    Kind = 'E'
	KindEnd      Kind = 'Z'
	// KindFailure says why the sender gave up.
	KindFailure Kind = 'X'
)

// Patience is how long either end of a transfer waits for the other.
const Patience = time.Minute

const (
	headerBytes = 1 + 4 + crc32.Size
	// maxFrameBytes leaves room for the largest Raft entry.
	maxFrameBytes = 4 * limits.RequestBytes
)

// ErrCutShort reports frames that end too soon.
var ErrCutShort = errors.New("the backup is cut short")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encoder writes frames. Each is its kind, its length and a checksum, and then its
// payload and a checksum. A checksum is the CRC-32C of all kinds, lengths and payloads
// so far, so a frame that is missing or out of place shows too.
type Encoder struct {
	out    io.Writer
	sum    uint32
	buffer []byte
}

// NewEncoder returns an encoder that gives out each frame in one write.
func NewEncoder(out io.Writer) *Encoder { return &Encoder{out: out} }

// Put writes a frame.
func (e *Encoder) Put(kind Kind, payload []byte) error {
	frame := binary.BigEndian.AppendUint32(append(e.buffer[:0], byte(kind)), uint32(len(payload)))
	e.sum = crc32.Update(e.sum, castagnoli, frame)
	frame = append(binary.BigEndian.AppendUint32(frame, e.sum), payload...)
	e.sum = crc32.Update(e.sum, castagnoli, payload)
	e.buffer = binary.BigEndian.AppendUint32(frame, e.sum)
	_, err := e.out.Write(e.buffer)
	return err
}

// Write writes a piece of a snapshot, also an empty one.
func (e *Encoder) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, e.Put(KindSnapshot, nil)
	}
	for piece := range slices.Chunk(p, 1<<20) {
		if err := e.Put(KindSnapshot, piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Fail tells the reader why nothing follows, if it is still there.
func (e *Encoder) Fail(cause error) { _ = e.Put(KindFailure, []byte(cause.Error())) }

// Decoder reads frames, and gives out none that it has not checked.
type Decoder struct {
	in     *bufio.Reader
	sum    uint32
	offset int64
	buffer bytes.Buffer
}

// NewDecoder returns a decoder, which may read ahead.
func NewDecoder(in io.Reader) *Decoder { return &Decoder{in: bufio.NewReader(in)} }

// Next returns a frame, whose payload is valid until the next call. A failure of the
// sender's is an error.
func (d *Decoder) Next() (Kind, []byte, error) {
	header, err := d.checked(headerBytes - crc32.Size)
	if err != nil {
		return 0, nil, err
	}
	kind, length := Kind(header[0]), binary.BigEndian.Uint32(header[1:])
	if length > maxFrameBytes {
		return 0, nil, d.damaged()
	}
	payload, err := d.checked(int(length))
	if err == nil && kind == KindFailure {
		err = fmt.Errorf("the backup was given up: %s", payload)
	}
	return kind, payload, err
}

func (d *Decoder) checked(length int) ([]byte, error) {
	d.buffer.Reset()
	// Memory follows the bytes that arrive, not the length that was claimed.
	n, err := io.CopyN(&d.buffer, d.in, int64(length+crc32.Size))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: it ends after %d bytes", ErrCutShort, d.offset+n)
	} else if err != nil {
		return nil, err
	}
	read := d.buffer.Bytes()
	if d.sum = crc32.Update(d.sum, castagnoli, read[:length]); d.sum != binary.BigEndian.Uint32(read[length:]) {
		return nil, d.damaged()
	}
	d.offset += n
	return read[:length], nil
}

func (d *Decoder) damaged() error { return fmt.Errorf("the backup is damaged after byte %d", d.offset) }
