// Package batchtest makes record batches for tests.
package batchtest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/batch"
)

// Sent returns the records as a producer sends them. One whose ID is 0 is not
// idempotent.
func Sent(from batch.Producer, records ...batch.Record) []byte {
	var builder batch.Builder
	for i := range records {
		builder.Add(&records[i])
	}
	var b kmsg.RecordBatch
	if _ = b.ReadFrom(builder.Finish()); from.ID != 0 {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = from.ID, from.Epoch, from.First
	}
	return Mended(b.AppendTo(nil))
}

// Gzipped compresses what Sent returns.
func Gzipped(sent string) string {
	var b kmsg.RecordBatch
	var records bytes.Buffer
	_ = b.ReadFrom([]byte(sent))
	w := gzip.NewWriter(&records)
	_, _ = w.Write(b.Records)
	_ = w.Close()
	b.Attributes, b.Records = b.Attributes|1, records.Bytes()
	return string(Mended(b.AppendTo(nil)))
}

// Mended gives a batch, in place, the length and the checksum of the bytes that it has.
func Mended(b []byte) []byte {
	const atLength, atChecksum = 8, 17
	if len(b) >= batch.HeaderBytes {
		binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-atLength-4))
		binary.BigEndian.PutUint32(b[atChecksum:], crc32.Checksum(b[atChecksum+4:], crc32.MakeTable(crc32.Castagnoli)))
	}
	return b
}
