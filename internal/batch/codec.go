package batch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/limits"
)

// ErrTooLarge reports records that decompress to more than a request may hold.
var ErrTooLarge = fmt.Errorf("the request's records decompress to more than %d bytes", limits.RequestBytes)

// decompressing bounds the batches that are expanded at once, since a few kilobytes
// can come to a whole request's worth.
var decompressing = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(limits.RequestBytes), zstd.WithDecoderLowmem(true))
})

// decompressors is by the codec's number.
var decompressors = []func([]byte) ([]byte, error){
	func(data []byte) ([]byte, error) { return data, nil },
	func(data []byte) ([]byte, error) {
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return readBounded(r)
	},
	unsnappy,
	func(data []byte) ([]byte, error) { return readBounded(lz4.NewReader(bytes.NewReader(data))) },
	func(data []byte) ([]byte, error) {
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(data, nil)
	},
}

// decompress does no work once the intake is full, so a request of many bombs costs
// little more than one.
func (in *Intake) decompress(codec uint16, data []byte) ([]byte, error) {
	switch {
	case int(codec) >= len(decompressors):
		return nil, fmt.Errorf("%w: there is no codec %d", ErrMalformed, codec)
	case in.Bytes > limits.RequestBytes:
		return nil, ErrTooLarge
	}
	out, err := decompressors[codec](data)
	switch in.Bytes += len(out); {
	case in.Bytes > limits.RequestBytes, errors.Is(err, ErrTooLarge), errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, zstd.ErrWindowSizeExceeded):
		in.Bytes = limits.RequestBytes + 1
		return nil, ErrTooLarge
	case err != nil:
		in.Bytes += limits.RequestBytes / 2 // it may have failed at its very end
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return out, nil
}

var compressors = sync.OnceValue(func() (byCodec [5]kgo.Compressor) {
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		byCodec[i+1], _ = kgo.DefaultCompressor(codec) // it knows each of its own
	}
	return byCodec
})

func compress(codec uint16, data []byte) ([]byte, error) {
	out, used := compressors()[codec].Compress(new(bytes.Buffer), data)
	if uint16(used) != codec {
		return nil, fmt.Errorf("could not compress with codec %d", codec)
	}
	return out, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	out, err := io.ReadAll(io.LimitReader(r, limits.RequestBytes+1))
	if len(out) > limits.RequestBytes {
		return nil, ErrTooLarge
	}
	return out, err
}

// unsnappy takes one raw block, or blocks in the framing of Java's library. The
// ready-made reader for that cannot bound its output without allocating the bound.
func unsnappy(data []byte) (out []byte, _ error) {
	const javaMagic, javaHeaderBytes = "\x82SNAPPY\x00", 16
	if !bytes.HasPrefix(data, []byte(javaMagic)) || len(data) < javaHeaderBytes {
		return appendSnappy(nil, data)
	}
	for data = data[javaHeaderBytes:]; len(data) > 0; {
		if len(data) < 4 || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + binary.BigEndian.Uint32(data)
		var err error
		if out, err = appendSnappy(out, data[4:end]); err != nil {
			return nil, err
		}
		data = data[end:]
	}
	return out, nil
}

func appendSnappy(out, block []byte) ([]byte, error) {
	// The decoder allocates what a block claims. Three bytes can copy 64, and no more.
	switch size, err := snappy.DecodedLen(block); {
	case err != nil || size/64 > len(block)/3:
		return nil, cmp.Or(err, snappy.ErrCorrupt)
	case len(out)+size > limits.RequestBytes:
		return nil, ErrTooLarge
	}
	decoded, err := snappy.DecodeStrict(nil, block)
	return append(out, decoded...), err
}
