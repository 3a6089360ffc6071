package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/testkit"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/schema"
	"example.com/seqstream/store"
)

func emptyNode(t *testing.T) *node {
	dir := testkit.Must(datadir.Open(filepath.Join(t.TempDir(), "data"), 1))(t)
	n := testkit.Must(open(dir, testkit.Logger(t)))(t)
	t.Cleanup(func() { testkit.Check(t, errors.Join(n.close(), dir.Close())) })
	return n
}

func upsert(id, condition string, reads ...command.Read) *command.Mutation {
	return &command.Mutation{Ops: []command.Op{{Kind: command.Upsert, Target: "rows", ID: id, Doc: `{"n":1}`, If: condition}}, Reads: reads}
}

func entryAt(index uint64, c command.Command) raftshard.RawEntry {
	return raftshard.RawEntry{Index: index, Term: 1, Data: command.EncodeEntry(1, [][]byte{command.Encode(c)})}
}

// seeded returns a shard whose checkpoint, at entry 3, has the row "old" as commit 1.
func seeded(t *testing.T, n *node, id int) (*store.Shard, store.TableRef) {
	shard := testkit.Must(n.openShard(id))(t)
	next := testkit.Must(catalog.Empty().Next(schema.Schema{Tables: map[string]schema.Table{"rows": {CommitOrdered: true}}}, 0))(t)
	for i, c := range []command.Command{&command.Prepare{Attempt: 1, Catalog: testkit.Must(next.Encode())(t)}, &command.Finish{Attempt: 1}, upsert("old", "")} {
		raw := entryAt(uint64(i+1), c)
		testkit.Check(t, apply(shard, backupfile.Entry{Index: raw.Index, Term: raw.Term, Data: raw.Data}))
	}
	testkit.Check(t, shard.Checkpoint())
	return shard, store.TableRef{Name: "rows", ID: next.Tables["rows"]}
}

func TestDoubtfulWriteKeepsItsNumberOnlyForOneThatMayRestOnIt(t *testing.T) {
	t.Parallel()
	doubtful := entryAt(4, upsert("new", ""))
	leader, rows := seeded(t, emptyNode(t), 0)
	testkit.Check(t, apply(leader, backupfile.Entry{Index: doubtful.Index, Term: doubtful.Term, Data: doubtful.Data}))
	read := func(id string) command.Read {
		draft := testkit.Must(leader.Draft(store.DraftRequest{Get: &store.GetRequest{Table: rows, ID: id}}))(t)
		return command.ReadFrom(codec.NewReader(string(draft.Reads[0])))
	}
	survivor := emptyNode(t)
	meta := testkit.Must(survivor.openShard(route.Meta))(t)
	testkit.Must(meta.Apply(store.Entry{Index: 1, Term: 1}))(t)
	testkit.Check(t, meta.Checkpoint())
	shard, _ := seeded(t, survivor, 0)

	for name, c := range map[string]struct {
		last  *command.Mutation
		keeps bool
	}{
		"an if on a field":          {upsert("new", `{"n":1}`), false},
		"an if on an older commit":  {upsert("old", `{"_commitSeq":1}`), false},
		"an if on its commit":       {upsert("new", `{"_commitSeq":2}`), true},
		"a read of an older commit": {upsert("other", "", read("old")), false},
		"a read of its row":         {upsert("other", "", read("new")), true},
	} {
		var backup bytes.Buffer
		var warnings testkit.Buffer
		w := testkit.Must(backupfile.NewWriter(&backup, backupfile.Manifest{Cluster: "c", Shards: 1, Format: command.Format}))(t)
		testkit.Check(t, (&remains{id: route.Meta, shard: meta, from: survivor}).write(w, raftshard.Tail{}, warnings.Logger()))
		tail := raftshard.Tail{Committed: 3, Entries: []raftshard.RawEntry{doubtful, entryAt(5, c.last)}}
		testkit.Check(t, (&remains{shard: shard, from: survivor}).write(w, tail, warnings.Logger()))
		testkit.Check(t, w.End())

		r, restored := &Restore{Now: time.Now}, emptyNode(t)
		testkit.Check(t, r.fill(restored, testkit.Must(backupfile.NewReader(&backup))(t)))
		gap, want := r.Gaps[0], map[bool]string{false: "1 before the gap, 2 after, warned false", true: "2 before the gap, 1 after, warned true"}[c.keeps]
		after, warned := restored.shards[1].Status().CommitSeq-gap.To, strings.Contains(warnings.String(), "shard=0 commitSeq=1")
		if got := fmt.Sprintf("%d before the gap, %d after, warned %t", gap.From, after, warned); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
