package raftshard

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"example.com/seqstream/internal/command"
	"example.com/seqstream/store"
)

// fsm feeds committed entries to the store.
//
// The group never calls Raft's Barrier, whose entries bypass the FSM and yet
// count towards a snapshot's index. So the store sees every entry that a
// snapshot can be stamped with.
type fsm struct{ g *Group }

// applied is the response to an entry.
type applied struct {
	outcomes []command.Outcome
	err      error
}

func (f fsm) Apply(entry *raft.Log) any { return f.ApplyBatch([]*raft.Log{entry})[0] }

func (f fsm) ApplyBatch(entries []*raft.Log) []any {
	before := f.g.shard.Status()
	responses := make([]any, len(entries))
	for i, entry := range entries {
		responses[i] = f.apply(entry)
	}
	if after := f.g.shard.Status(); after.Position.Term != before.Position.Term || after.Catalog != before.Catalog || after.Topics != before.Topics {
		f.g.changed.Wake()
	}
	return responses
}

func (f fsm) apply(log *raft.Log) (result applied) {
	entry := store.Entry{Index: log.Index, Term: log.Term}
	if log.Type == raft.LogConfiguration {
		entry.Membership = log.Data
	} else if entry.Entry, result.err = command.DecodeEntry(log.Data); result.err != nil {
		return applied{err: f.g.shard.Fail(fmt.Errorf("read Raft entry %d: %w", log.Index, result.err))}
	}
	result.outcomes, result.err = f.g.shard.Apply(entry)
	for _, c := range entry.Commands {
		if mark, ok := c.(*command.Mark); ok && result.err == nil {
			result.err = f.g.pin(mark.Token)
		}
	}
	return result
}

func (f fsm) Snapshot() (raft.FSMSnapshot, error) { return f, nil }

// Persist writes no bytes. Raft truncates its log once this returns, so all it
// must do is wait for a checkpoint of everything applied.
func (f fsm) Persist(to raft.SnapshotSink) error {
	if local, ok := to.(*sink); ok {
		local.stalled.Stop()
	}
	return f.g.shard.Checkpoint()
}

func (fsm) Release() {}

// Restore has nothing left to do: the sink installed the snapshot.
func (f fsm) Restore(io.ReadCloser) error {
	f.g.changed.Wake()
	return nil
}
