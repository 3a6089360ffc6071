package store

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
	"example.com/seqstream/store/internal/partlog"
)

// Position is a place in a shard's Raft log.
type Position struct {
	// Index and Term name the last entry that is applied whole.
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// Membership is the Raft configuration as of Index, which the entry at
	// MembershipIndex set. The store does not look inside.
	Membership      []byte `json:"membership"`
	MembershipIndex uint64 `json:"membershipIndex"`
	// Done counts the commands already applied from the next entry that has any.
	Done int `json:"done"`
	// Work is what those have cost; see entryWork.
	Work int `json:"work,omitzero"`
}

// SchemaChange is the latest attempt to change a shard's schema.
type SchemaChange struct {
	Attempt uint64 `json:"attempt"`
	Force   bool   `json:"force"`
	// LastID is the highest catalog number that any attempt has used.
	LastID catalog.ID `json:"lastId"`
	// Failure says why the change cannot be made, or why it was rolled back.
	Failure string `json:"failure"`
	// Checked counts the rows that this shard has gone through so far.
	Checked int64 `json:"checked"`
	// Decided says that the shard has its verdict.
	Decided bool `json:"decided"`
	// TablesDone and NextRow are where the next Step begins.
	TablesDone int    `json:"tablesDone"`
	NextRow    []byte `json:"nextRow"`
}

// Revised is something that the metadata group keeps for the nodes: their roster, or
// their users. The store does not look inside.
type Revised struct {
	Revision uint64 `json:"revision"`
	Encoded  string `json:"encoded"`
}

// state is the small part of a shard that changes with most commands. Apply
// works on a copy, so its slices are replaced and never changed in place.
type state struct {
	Position Position `json:"position"`
	// Clock is log time: the latest clock reading of any leader.
	Clock seq.Timestamp `json:"clock"`
	// LastTs is that of the last mutation, or of a later watermark.
	LastTs  seq.Timestamp `json:"lastTs"`
	LastSeq seq.Seq       `json:"lastSeq"`
	Change  SchemaChange  `json:"change"`
	// Held says that the last mutation failed in passing.
	Held bool `json:"held"`
	// Fences counts the commands of that name, and the changes of schema.
	Fences uint64 `json:"fences"`
	// Garbage is what was dropped and is still to be swept.
	Garbage []keyRange `json:"garbage"`
	// ExpireFrom spares a sweep the deleted keys that earlier ones left.
	ExpireFrom []byte `json:"expireFrom"`
	// TopicsRevision and TopicsCreated are those of topics.
	TopicsRevision uint64  `json:"topicsRevision"`
	TopicsCreated  uint32  `json:"topicsCreated"`
	Roster         Revised `json:"roster,omitzero"`
	AccessRevision uint64  `json:"accessRevision,omitzero"`
	// Gaps are those of the sequence, and RestoredAt is when the last was opened, in
	// milliseconds. A log that is made later starts at their floor, in case the lost
	// cluster had one of its name.
	Gaps       partlog.Gaps `json:"gaps,omitzero"`
	RestoredAt int64        `json:"restoredAt,omitzero"`

	// The rest have keys of their own, since they are large and seldom change.
	// pending is nil unless a change is in progress.
	active, pending *catalog.Catalog
	topics          *topic.Registry
	access          string
}

type keyRange struct {
	From []byte `json:"from"`
	To   []byte `json:"to"`
}

func (s *state) encode() (string, error) {
	text, err := json.Marshal(s)
	// Beside the largest mutation a checkpoint has little room, but a large value takes none.
	if short := kv.LargeValueBytes - len(text); len(text) > 64<<10 && short > 0 {
		text = append(text, bytes.Repeat([]byte(" "), short)...)
	}
	return string(text), err
}

// loadState reads a checkpoint's state. A shard with no checkpoint is empty.
func loadState(view *kv.View) (state, error) {
	s := state{active: catalog.Empty(), access: view.Get(accessKey)}
	if stored := view.Get(stateKey); stored != "" {
		view.Fail(stateKey, json.Unmarshal([]byte(stored), &s, json.RejectUnknownMembers(true)))
	}
	for key, into := range map[string]**catalog.Catalog{catalogKey: &s.active, pendingCatalogKey: &s.pending} {
		if stored := view.Get(key); stored != "" {
			var err error
			*into, err = catalog.Decode(stored)
			view.Fail(key, err)
		}
	}
	loadTopics(view, &s)
	if err := view.Err(); err != nil {
		return state{}, fmt.Errorf("load checkpoint: %w", err)
	}
	return s, nil
}
