package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/internal/topic"
)

// No node proposes these. If one did, all replicas would meet it, so none may erase itself.
func TestCommandThatCannotBeAppliedStopsTheShardAndKeepsItsData(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	log := r.editTopic(topic.Create)
	digest := r.digest()
	for name, poison := range map[string]command.Command{
		"a panic":     &command.Produce{Log: log, Batch: "short"},
		"bad catalog": &command.Prepare{Attempt: 2, Catalog: "{"},
		"bad topics":  &command.Topics{Delta: "{"},
	} {
		outcomes, err := r.Apply(Entry{Index: 99, Term: 1, Entry: command.Entry{Commands: []command.Command{inserts("a", 1, 10), poison}}})
		if _, damaged := errors.AsType[Damage](err); err == nil || damaged || outcomes != nil || r.Checkpoint() == nil {
			t.Fatalf("%s gave %v and %v", name, outcomes, err)
		}
		r.kill()
		if r.open(); r.digest() != digest {
			t.Fatalf("%s left half an entry", name)
		}
	}
}

// The other replicas commit the patch, so this one must not refuse it and go on.
func TestPanicOnOneReplicaIsNoRefusal(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1, 10))
	key := rowPrefix(r.ref("notes").ID) + refOf("", "a0")
	r.active.Set(key, "\x02\x02\x02\x00"+`{"p":{"`)
	_, err := r.Apply(Entry{Index: 99, Term: 1, Entry: command.Entry{Commands: []command.Command{unsharded(op(command.Patch, "notes", "a0", "{}"))}}})
	if err == nil || !strings.Contains(err.Error(), "panic") || r.Status().Position.Index == 99 {
		t.Fatalf("got %v", err)
	}
}

func TestPanicInAReadFailsOnlyThatRead(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 1, 10))
	if _, err := r.Rows(RowsRequest{Table: r.ref("notes")}); !api.Is(err, api.Internal) { // a page of no rows has no last one
		t.Fatalf("got %v", err)
	}
	r.must(inserts("b", 1, 10))
}

func TestVerifyReportsDamageAsSuch(t *testing.T) {
	r := newReplica(t)
	r.applySchema(notes)
	r.must(inserts("a", 100, 1000))
	testkit.Check(t, r.Checkpoint())
	r.kill()
	table := testkit.Must(filepath.Glob(filepath.Join(r.dir, "badger", "*.sst")))(t)[0]
	content := testkit.Must(os.ReadFile(table))(t)
	content[len(content)/2+bytes.Index(content[len(content)/2:], []byte("xxxx"))] ^= 1
	testkit.Check(t, os.WriteFile(table, content, 0o600))
	heard, options := make(chan error, 2), r.options()
	options.OnFailure = func(err error) { heard <- err }
	db := testkit.Must(Open(r.dir, options))(t)
	defer db.Close()
	if err := db.Verify(); err == nil {
		t.Fatal("the damage went unnoticed")
	}
	if _, damaged := errors.AsType[Damage](<-heard); !damaged {
		t.Error("the node would stop, and not rebuild")
	}
}
