package batch

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testkit"
)

var clientDecompressor = kgo.DefaultDecompressor()

// consumed returns the records as this package reads them, and requires a real client to agree.
func consumed(t *testing.T, b Batch) (ours []string) {
	t.Helper()
	latest := int64(-1)
	testkit.Check(t, b.Each(func(r *Stored) bool {
		ours, latest = append(ours, fmt.Sprintf("%d %#v %#v", r.Offset, r.Key, r.Value)), max(latest, r.TimeMillis)
		return true
	}))
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, clientDecompressor, nil)
	var theirs []string
	for _, r := range fetched.Records {
		theirs = append(theirs, fmt.Sprintf("%d %#v %#v", r.Offset, r.Key, r.Value))
	}
	if !slices.Equal(ours, theirs) || fetched.Err != nil || latest != b.MaxTime() {
		t.Fatalf("%x has %q up to time %d, but a client reads %q (%v) up to %d", b, ours, latest, theirs, fetched.Err, b.MaxTime())
	}
	return ours
}

// FuzzAccept may compress its input, which takes it past the codecs' own checksums.
// Bit i of dropped removes record i, as a compaction would.
func FuzzAccept(f *testing.F) {
	codecs := everyCodec(f, sample("value"))
	for _, name := range slices.Sorted(maps.Keys(codecs)) {
		f.Add([]byte(codecs[name]), byte(0), uint8(0b10010))
	}
	f.Add([]byte(sample("")), byte(4), uint8(1))
	// A block that claims 32 MiB, and a length in more bytes than clients read.
	f.Add([]byte(withRecords(sample(""), 2, []byte("\x80\x80\x80\x10"))), byte(0), uint8(0))
	plain := sample("")
	f.Add([]byte(withRecords(plain, 0, slices.Concat([]byte{plain[HeaderBytes] | 0x80, 0x80, 0x80, 0x80, 0x80, 0}, plain[HeaderBytes+1:]))), byte(0), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, codec byte, dropped uint8) {
		sent := Batch(bytes.Clone(data))
		if len(sent) > HeaderBytes && codec%5 != 0 {
			sent = withRecords(sent, codec%5, testkit.Must(compress(uint16(codec%5), sent[HeaderBytes:]))(t))
		}
		room := 64 * len(sent)
		if len(sent) >= HeaderBytes {
			sent.seal()
			// A few bytes of these can honestly hold all that a request may.
			if codec := sent.attributes() & codecBits; codec != 0 && codec != 2 {
				room = 8 * limits.RequestBytes
			}
		}
		var b Batch
		var err error
		testkit.AllocatesAtMost(t, room, func() { b, err = new(Intake).Accept(sent, false) })
		if err != nil {
			return
		}
		b.Place(8, 1)
		all := consumed(t, b)
		if int64(len(all)) != b.Next()-b.Base() {
			t.Fatalf("%d records take the offsets up to %d", len(all), b.Next())
		}
		var want []string
		kept := testkit.Must(b.Filter(func(r *Stored) bool {
			stays := dropped>>(r.Offset%8)&1 == 0
			if stays {
				want = append(want, all[r.Offset-8])
			}
			return stays
		}))(t)
		if (kept == nil) != (want == nil) || kept != nil && !slices.Equal(consumed(t, kept), want) {
			t.Fatalf("a filter left %x, want %q", kept, want)
		}
	})
}
