package partlog

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/testkit"
)

// decode reads batches as a real client does, checksums included.
func decode(t *testing.T, batches []byte) []*kgo.Record {
	t.Helper()
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: batches}, kgo.DefaultDecompressor(), nil)
	testkit.Check(t, fetched.Err)
	return fetched.Records
}

// fill appends batches whose records have their offsets as keys, and returns
// each record's time and each batch's first offset.
func fill(t *testing.T, log *Log, random *rand.Rand, batches int) (times, bases []int64) {
	t.Helper()
	var builder batch.Builder
	for i := range batches {
		_, base := log.Bounds()
		bases = append(bases, base)
		for offset := range 1 + random.Int64N(5) {
			times = append(times, 1000+base+random.Int64N(30)) // not in order
			builder.Add(&batch.Record{Key: strconv.FormatInt(base+offset, 10), Value: strings.Repeat("v", random.IntN(900)), TimeMillis: times[len(times)-1]})
		}
		testkit.Check(t, log.Append(builder.Finish(), int32(i/100), 0, Roll{50 << 10, 1}))
	}
	return times, bases
}

func TestFindsEveryOffsetAndTime(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	written := testkit.Must(Open(dir, 0, nil))(t)
	defer written.Close()
	times, bases := fill(t, written, random, 300)
	segments, _ := written.TakeChanged()
	reopened := testkit.Must(Open(dir, 0, segments))(t)

	for _, log := range []*Log{written, reopened} {
		for offset := range int64(len(times)) {
			maxBytes := random.IntN(6000)
			batches, _, end, err := log.Read(offset, maxBytes, true)
			testkit.Check(t, err)
			records := decode(t, batches)
			first, next := records[0].Offset, records[len(records)-1].Offset+1
			if first > offset || next <= offset || !slices.Contains(bases, first) || next != end && !slices.Contains(bases, next) {
				t.Fatalf("offset %d gave the records from %d to %d", offset, first, next)
			}
			if len(batches) > max(maxBytes, int(batch.Batch(batches).Size())) || string(records[0].Key) != strconv.FormatInt(first, 10) {
				t.Fatalf("offset %d gave %d bytes of %d, starting with key %s", offset, len(batches), maxBytes, records[0].Key)
			}
			millis := 990 + offset + 50*(offset%2)
			want := slices.IndexFunc(times, func(time int64) bool { return time >= millis })
			if got, _, err := log.FindTime(millis); err != nil || got != int64(want) {
				t.Fatalf("time %d is at %d (%v), want %d", millis, got, err, want)
			}
		}
		if got, want := log.Epochs(), []Epoch{{0, 0}, {1, bases[100]}, {2, bases[200]}}; !slices.Equal(got, want) {
			t.Errorf("the epochs are %v, want %v", got, want)
		}
		if batches, _, _, err := log.Read(0, 10, false); len(batches) != 0 || err != nil {
			t.Errorf("a read of 10 bytes gave %d (%v)", len(batches), err)
		}
	}
}

func TestNullIsNotEmpty(t *testing.T) {
	log := testkit.Must(Open(t.TempDir(), 0, nil))(t)
	defer log.Close()
	var builder batch.Builder
	builder.Add(&batch.Record{NullKey: true, NullValue: true, Headers: []batch.Header{{Name: "name", Value: "é"}}})
	builder.Add(&batch.Record{})
	testkit.Check(t, log.Append(builder.Finish(), 7, 0, Roll{}))
	batches, _, _, _ := log.Read(0, 0, true)
	records := decode(t, batches)
	if null := records[0]; null.Key != nil || null.Value != nil || string(null.Headers[0].Value) != "é" || null.LeaderEpoch != 7 {
		t.Errorf("got %+v", null)
	}
	if empty := records[1]; empty.Key == nil || empty.Value == nil {
		t.Errorf("got %+v", empty)
	}
}

func TestOpenCutsBackToTheCheckpoint(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(2, 2))
	log := testkit.Must(Open(dir, 0, nil))(t)
	kept, _ := fill(t, log, random, 40)
	checkpoint, _ := log.TakeChanged()
	fill(t, log, random, 40)
	testkit.Check(t, log.Close())

	log = testkit.Must(Open(dir, 0, checkpoint))(t)
	defer log.Close()
	if _, end := log.Bounds(); end != int64(len(kept)) || len(testkit.Must(os.ReadDir(dir))(t)) != len(checkpoint) {
		t.Fatalf("the log ends at %d, want %d", end, len(kept))
	}
	fill(t, log, random, 1)
	batches, _, _, _ := log.Read(int64(len(kept)), 0, true)
	if got := decode(t, batches)[0].Offset; got != int64(len(kept)) {
		t.Errorf("the next record has offset %d", got)
	}
}

func TestDamagedBatchIsNeverServed(t *testing.T) {
	dir := t.TempDir()
	log := testkit.Must(Open(dir, 0, nil))(t)
	defer log.Close()
	_, bases := fill(t, log, rand.New(rand.NewPCG(3, 3)), 3)
	path := Segment{}.Path(dir)
	content := testkit.Must(os.ReadFile(path))(t)
	first := batch.Batch(content).Size()
	content[first+batch.HeaderBytes+3] ^= 1
	testkit.Check(t, os.WriteFile(path, content, 0o600))

	if batches, _, _, err := log.Read(0, 1<<20, true); err != nil || int64(len(batches)) != first {
		t.Errorf("a read from the start gave %d bytes (%v), want the first batch's %d", len(batches), err, first)
	}
	if _, _, _, err := log.Read(bases[1], 1<<20, true); !errors.Is(err, ErrDamaged) {
		t.Errorf("a read of the damaged batch gave %v", err)
	}
}

func TestSegmentIsClosedByItsCountOfRecords(t *testing.T) {
	log := testkit.Must(Open(t.TempDir(), 0, nil))(t)
	defer log.Close()
	header := kmsg.RecordBatch{Length: 50, Magic: 2, LastOffsetDelta: maxRecords/2 - 1, Records: []byte{0}}
	for range 3 {
		testkit.Check(t, log.Append(header.AppendTo(nil), 1, 0, Roll{1 << 20, 1}))
	}
	if got := log.Segments(); len(got) != 2 || got[1].Base != maxRecords {
		t.Errorf("got %+v", got)
	}
}
