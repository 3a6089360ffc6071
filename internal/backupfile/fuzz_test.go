package backupfile

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"reflect"
	"testing"

	"example.com/seqstream/internal/testkit"
)

// replica is all that a backup has of one shard.
type replica struct {
	shard    Shard
	snapshot []byte
	entries  []Entry
}

func readAll(file []byte) (_ Manifest, replicas []replica, _ error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return Manifest{}, nil, err
	}
	err = r.Each(func(s Shard) error {
		snapshot, err := io.ReadAll(r)
		found := replica{shard: s, snapshot: snapshot}
		for err == nil && len(found.entries) < s.Entries {
			var e Entry
			e, err = r.Entry()
			found.entries = append(found.entries, e)
		}
		replicas = append(replicas, found)
		return err
	})
	return r.Manifest, replicas, err
}

// framed gives each line its length and checksums. The first byte is its kind.
func framed(lines []byte) []byte {
	file := bytes.NewBufferString(fmt.Sprint(magic, version, "\n"))
	frames := NewEncoder(file)
	for line := range bytes.SplitSeq(lines, []byte("\n")) {
		if len(line) > 0 {
			_ = frames.Put(Kind(line[0]), line[1:]) // a buffer takes all
		}
	}
	return file.Bytes()
}

func FuzzBackup(f *testing.F) {
	lines := []byte(`M{"cluster":"c","shards":1,"takenAt":"2026-01-02T03:04:05Z","format":1}` + "\n" +
		`S{"id":-1,"entries":1}` + "\nBa snap\nB\nBshot\nE\x01\x02\x00an entry\n" + `S{"id":0,"commitSeq":7}` + "\nBanother\nZ")
	f.Add(lines, true)
	f.Add(bytes.Replace(lines, []byte(`"entries":1`), []byte(`"entries":2`), 1), true)
	f.Add(framed(lines), false)
	f.Add([]byte("seqstream backup 1\nM\x08\x00\x00\x00"+"\x00\x00\x00\x00"), false)
	f.Fuzz(func(t *testing.T, file []byte, isLines bool) {
		if isLines {
			file = framed(file)
		} else if header := len(magic) + 2; len(file) >= header+headerBytes {
			file = bytes.Clone(file) // any length gets past its checksum
			copy(file[header+5:], checksum(file[header:][:5]))
		}
		var verdict error
		testkit.AllocatesAtMost(t, 64*len(file), func() { _, verdict = Verify(bytes.NewReader(file)) })
		manifest, replicas, err := readAll(file)
		if (err == nil) != (verdict == nil) {
			t.Fatalf("Verify gave %v, and a restore would meet %v", verdict, err)
		} else if err != nil {
			return
		}
		var again bytes.Buffer
		w := testkit.Must(NewWriter(&again, manifest))(t)
		for _, r := range replicas {
			testkit.Check(t, w.Shard(r.shard))
			testkit.Must(w.Write(r.snapshot))(t)
			for _, e := range r.entries {
				testkit.Check(t, w.Entry(e))
			}
		}
		testkit.Check(t, w.End())
		if _, copied, err := readAll(again.Bytes()); err != nil || len(replicas) != manifest.Shards+1 || !reflect.DeepEqual(inUTC(copied), inUTC(replicas)) {
			t.Fatalf("%+v was copied as %+v: %v", replicas, copied, err)
		}
	})
}

func checksum(data []byte) []byte {
	sum := crc32.New(castagnoli)
	sum.Write(data)
	return sum.Sum(nil)
}

func inUTC(replicas []replica) []replica {
	for i := range replicas {
		replicas[i].shard.AsOf = replicas[i].shard.AsOf.UTC()
	}
	return replicas
}
