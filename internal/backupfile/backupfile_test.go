package backupfile

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
)

// sample returns a backup, and where each of its shards starts.
func sample(t *testing.T, end func(Writer)) (file []byte, starts []int) {
	var out bytes.Buffer
	w := testkit.Must(NewWriter(&out, Manifest{Cluster: "c", Shards: 1}))(t)
	for id := -1; id < 1; id++ {
		starts = append(starts, out.Len())
		testkit.Check(t, w.Shard(Shard{ID: id, Entries: 1}))
		testkit.Must(w.Write([]byte("a snapshot\n")))(t)
		testkit.Check(t, w.Entry(Entry{Index: 1, Data: []byte("an entry")}))
	}
	end(w)
	return out.Bytes(), starts
}

func TestNoChangeGoesUnnoticed(t *testing.T) {
	file, starts := sample(t, func(w Writer) { testkit.Check(t, w.End()) })
	if got := testkit.Must(Verify(bytes.NewReader(file)))(t); got.Bytes != int64(len(file)) || len(got.Replicas) != 2 {
		t.Fatalf("%+v, for %d bytes", got, len(file))
	}
	refused := func(changed []byte, want string) {
		t.Helper()
		if _, err := Verify(bytes.NewReader(changed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", changed, err, want)
		}
	}
	for at := range file {
		short, damaged := "", ""
		if at >= len(magic)+2 {
			short, damaged = "cut short", "damaged"
		}
		refused(file[:at], short)
		for bit := range 8 {
			flipped := bytes.Clone(file)
			flipped[at] ^= 1 << bit
			refused(flipped, damaged)
		}
	}
	refused(slices.Concat(file[:starts[0]], file[starts[1]:]), "damaged")
	refused(slices.Concat(file, file), "more after its end")
	refused(bytes.Replace(file, []byte("backup 1"), []byte("backup 12"), 1), "format 12, from a newer release")
	refused(bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")), "copied as text")
	refused([]byte("\x1f\x8b\x08"), "no seqstream backup")
	var newer bytes.Buffer
	testkit.Must(NewWriter(&newer, Manifest{Shards: 1, Format: command.Format + 1}))(t)
	refused(newer.Bytes(), "from a newer release")
	failed, _ := sample(t, func(w Writer) { w.Fail(errors.New("node 2 has gone")) })
	refused(failed, "given up: node 2 has gone")
}
