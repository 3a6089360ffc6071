package partlog

import (
	"bytes"
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/testkit"
)

// FuzzSegment reads a file that may not be what its checkpoint describes. Each read
// gives what was written at that offset, or else says that it is damaged.
func FuzzSegment(f *testing.F) {
	dir := f.TempDir()
	log := testkit.Must(Open(dir, 0, nil))(f)
	for i := range 3 {
		var builder batch.Builder
		for j := range 1 + i {
			builder.Add(&batch.Record{Key: "k", Value: strings.Repeat("v", i), TimeMillis: int64(10*i - j)})
		}
		testkit.Check(f, log.Append(builder.Finish(), 1, 0, Roll{1 << 20, 1}))
	}
	testkit.Check(f, log.Close())
	segment := log.Segments()[0]
	written := testkit.Must(os.ReadFile(segment.Path(dir)))(f)
	f.Add(written, segment.Encode())
	f.Add(slices.Concat([]byte{1}, written[1:]), "")
	f.Add(slices.Concat(written[:70], make([]byte, 30), written[100:]), Gaps{{1, 5}, {7, 1 << 50}}.Encode())

	f.Fuzz(func(t *testing.T, content []byte, stored string) {
		if s, err := DecodeSegment(stored); err == nil && !reflect.DeepEqual(testkit.Must(DecodeSegment(s.Encode()))(t), s) {
			t.Fatalf("%+v does not come back", s)
		}
		if gaps, err := DecodeGaps(stored); err == nil && !slices.Equal(testkit.Must(DecodeGaps(gaps.Encode()))(t), gaps) {
			t.Fatalf("%v does not come back", gaps)
		}
		testkit.Check(t, os.WriteFile(segment.Path(dir), content, disk.FileMode))
		log, err := Open(dir, 0, []Segment{segment})
		if err != nil {
			return
		}
		check := func(what string, sound bool, err error) {
			if err == nil && !sound || err != nil && (!errors.Is(err, ErrDamaged) || bytes.Equal(content, written)) {
				t.Fatalf("%s is wrong, and gave the error %v", what, err)
			}
		}
		testkit.AllocatesAtMost(t, 0, func() {
			for offset := range segment.Next {
				got, _, _, err := log.Read(offset, math.MaxInt32, true)
				check("Read", err != nil || batch.Batch(got).Base() <= offset && offset < batch.Batch(got).Next() && areAmong(got, written), err)
				_, _, err = log.FindTime(4 * offset)
				check("FindTime", true, err)
			}
			var scanned []byte
			err = Scan(segment.Path(dir), segment, func(b batch.Batch) error {
				scanned = append(scanned, b...)
				return nil
			})
			check("Scan", len(scanned) == len(written) && areAmong(scanned, written), err)
		})
	})
}

// areAmong reports whether each batch was written with those records at that offset.
// Kafka's checksum leaves out the leader epoch.
func areAmong(batches, written batch.Batch) bool {
	for ; len(batches) > 0; batches = batches[batches.Size():] {
		b := slices.Clone(batches[:batches.Size()])
		if b.Place(b.Base(), 1); !bytes.Contains(written, b) {
			return false
		}
	}
	return true
}
