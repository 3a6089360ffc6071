// Package batchtest makes record batches for tests.
package batchtest

import (
	"bytes"
	"compress/gzip"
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
	return sealed(&b)
}

// Gzipped compresses what Sent returns.
func Gzipped(sent string) string {
	var b kmsg.RecordBatch
	var records bytes.Buffer
	_ = b.ReadFrom([]byte(sent))
	w := gzip.NewWriter(&records)
	_, _ = w.Write(b.Records)
	_ = w.Close()
	b.Attributes, b.Length, b.Records = b.Attributes|1, b.Length+int32(records.Len()-len(b.Records)), records.Bytes()
	return string(sealed(&b))
}

func sealed(b *kmsg.RecordBatch) []byte {
	const checkedFrom = 21
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}
