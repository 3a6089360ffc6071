package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/store/internal/partlog"
)

const notes = `{tables: {notes: {commitOrdered: true, softDelete: true}}}`

// docOf returns a document of exactly size bytes.
func docOf(size int) string { return `{"p":"` + strings.Repeat("x", size-len(`{"p":""}`)) + `"}` }

func inserts(prefix string, count, size int) *command.Mutation {
	m := unsharded()
	for i := range count {
		m.Ops = append(m.Ops, op(command.Insert, "notes", fmt.Sprint(prefix, i), docOf(size)))
	}
	return m
}

// A mutation that Badger refused would block checkpoints on every replica.
func TestLargestMutationsFitACheckpoint(t *testing.T) {
	longID := strings.Repeat("i", limits.KeyBytes-10)
	for name, shape := range map[string]struct {
		prefix     string
		rows, size int
	}{
		"values kept in Badger's tree": {"", 9, 1<<20 - 100},
		"the most ops":                 {"", limits.MutationOps, 900},
		"the longest keys":             {longID, 8000, 100},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t)
			r.applySchema(notes)
			r.must(inserts("earlier", 3, 1<<20)) // the layer is far from empty
			largest := inserts(shape.prefix, shape.rows, shape.size)
			largest.IdempotencyKey = "key"
			r.refuses(api.TooLarge, largest)
			for r.commit(largest)[0].Err != nil {
				largest.Ops = largest.Ops[:len(largest.Ops)*49/50]
			}
			testkit.Check(t, r.Checkpoint())
			r.cutPower()
			r.open()
			if got, want := int(r.Status().CommitSeq), 3+len(largest.Ops); got != want {
				t.Errorf("the checkpoint has reached _commitSeq %d, want %d", got, want)
			}
		})
	}
}

func TestCheckpointInsideAnEntry(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	var commands []command.Command
	for i := range 20 {
		commands = append(commands, inserts(fmt.Sprint(i, "-"), 1, 700<<10))
	}
	r.commit(commands...)
	testkit.Check(t, r.flush())
	if at := r.Durable(); at.Done == 0 || at.Index != uint64(len(r.log)-1) {
		t.Fatalf("the last checkpoint is at %+v, not inside entry %d", at, len(r.log))
	}
	r.cutPower()
	r.replay()

	undisturbed := newReplica(t)
	for _, entry := range r.log {
		undisturbed.follow(entry)
	}
	if r.digest() != undisturbed.digest() || r.Status().CommitSeq != 20 {
		t.Errorf("recovery gave another state, at _commitSeq %d", r.Status().CommitSeq)
	}
}

func TestFailedSyncStopsTheShard(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1, 20))
	r.failSync = func() bool { return true }
	if r.Checkpoint() == nil {
		t.Fatal("the checkpoint succeeded")
	}
	r.failSync = nil // a second fsync may succeed without having written anything
	_, applyErr := r.Apply(Entry{Index: 100, Term: 1})
	_, getErr := r.Get(GetRequest{Table: r.ref("notes"), ID: "a0"})
	if r.Checkpoint() == nil || applyErr == nil || getErr == nil || r.Durable().Index != 0 {
		t.Errorf("the shard went on: apply %v, get %v, durable %+v", applyErr, getErr, r.Durable())
	}
}

func TestInstallIsOneStep(t *testing.T) {
	source, target := newReplica(t), newReplica(t)
	source.applySchema(notes)
	source.must(inserts("a", 50, 2000))
	stale := source.snapshot()
	source.must(inserts("b", 50, 2000))
	for _, entry := range source.log {
		target.follow(entry)
	}
	source.must(inserts("c", 50, 2000))
	whole, before := source.snapshot(), target.digest()

	flipped := slices.Clone(whole)
	flipped[len(flipped)-1000] ^= 1
	for name, bad := range map[string][]byte{
		"cut in the keys":       whole[:len(whole)/10],
		"cut in the segments":   whole[:len(whole)-5000],
		"without its checksum":  whole[:len(whole)-4],
		"with a flipped bit":    flipped,
		"with bytes after it":   append(slices.Clone(whole), 0),
		"of a newer release":    bytes.Replace(whole, []byte("snapshot 1"), []byte("snapshot 9"), 1),
		"older than the target": stale,
	} {
		if target.Install(bytes.NewReader(bad)) == nil || target.digest() != before {
			t.Fatalf("a snapshot %s changed the shard", name)
		}
	}

	// A crash between filling the next generation and switching to it.
	testkit.Must(target.db.fill(target.db.generation(0, 1), bytes.NewReader(whole)))(t)
	target.kill()
	if target.open(); target.digest() != before {
		t.Fatal("an unfinished install changed the shard")
	}
	testkit.Check(t, target.Install(bytes.NewReader(whole)))
	if target.digest() != source.digest() {
		t.Error("the installed shard differs from its source")
	}
	if left := testkit.Must(os.ReadDir(target.db.shardDir(0)))(t); len(left) != 1 {
		t.Errorf("the shard keeps the generations %v", left)
	}
}

func TestSnapshotStaysAtItsCheckpoint(t *testing.T) {
	source, target := newReplica(t), newReplica(t)
	source.applySchema(notes)
	source.must(inserts("a", 10, 100))
	want, pinned := source.digest(), source.pin()
	defer pinned.Close()
	source.must(inserts("b", 10, 100))
	testkit.Check(t, source.Checkpoint())

	var sent bytes.Buffer
	testkit.Check(t, pinned.Send(&sent))
	testkit.Check(t, target.Install(&sent))
	if target.digest() != want || target.Durable().Index != pinned.Position().Index {
		t.Errorf("the transfer is labelled %+v and holds %+v", pinned.Position(), target.Durable())
	}
}

func TestLostSegmentBytesAreLoud(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 10, 100))
	testkit.Check(t, r.Checkpoint())
	files := testkit.Must(filepath.Glob(filepath.Join(r.generation.dir, "*", "*.log")))(t)
	r.kill()
	testkit.Check(t, os.Truncate(files[0], 10))

	db := testkit.Must(Open(r.dir, r.options()))(t)
	defer db.Close()
	if _, err := db.OpenShard(0); err == nil || !strings.Contains(err.Error(), "has 10 bytes") {
		t.Errorf("got %v, want the short file named", err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	r := newReplica(t)
	testkit.Check(t, r.db.set(formatKey, "99"))
	r.kill()
	if _, err := Open(r.dir, r.options()); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}

func TestTopicsSurviveAStartWithoutBadger(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 10, 100))
	want, badger, aside := r.digest(), filepath.Join(r.dir, "badger"), filepath.Join(r.dir, "aside")
	r.kill()
	testkit.Check(t, os.Rename(badger, aside))
	if _, err := Open(r.dir, r.options()); err == nil {
		t.Fatal("the store opened")
	}
	testkit.Check(t, errors.Join(os.RemoveAll(badger), os.Rename(aside, badger)))
	if r.open(); r.digest() != want {
		t.Error("the refused start changed the store")
	}
}

func TestDamagedSegmentStopsTheReplica(t *testing.T) {
	for name, use := range map[string]func(*replica) error{
		"a fetch": func(r *replica) error {
			changes, _ := r.Partition(command.Log{Topic: catalog.ChangesTopicID})
			_, _, _, err := changes.Read(0, 1<<20, true)
			return err
		},
		"a snapshot": func(r *replica) error {
			pinned := r.pin()
			defer pinned.Close()
			return pinned.Send(io.Discard)
		},
	} {
		r := newReplica(t)
		r.applySchema(notes)
		r.must(inserts("a", 10, 100))
		file := testkit.Must(os.OpenFile(partlog.Segment{}.Path(r.generation.logDir(command.Log{Topic: catalog.ChangesTopicID})), os.O_WRONLY, 0))(t)
		testkit.Must(file.WriteAt([]byte("oops"), 200))(t)
		if testkit.Check(t, file.Close()); !errors.Is(use(r), partlog.ErrDamaged) || r.failed() == nil {
			t.Errorf("%s let the replica go on", name)
		}
	}
}
