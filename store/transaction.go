package store

// Transactions are optimistic. Each read returns the key ranges that it depended
// on, with a hash of what they held. The mutation brings those back, and apply
// hashes them again: if all are the same, every read is true at the instant of the
// commit, absent rows included. So a read needs no barrier, and holds nothing.
//
// A read sees the transaction's own writes because its ops so far are evaluated
// first, by the code that will apply them, into a layer that is then dropped.

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// draftSeq is the _commitSeq of a transaction's own rows. It sorts after every
// real one, and is never shown.
const draftSeq seq.Seq = 1 << 62

// DraftRequest is a read inside a transaction. With neither Get nor Query, it
// only tries the ops.
type DraftRequest struct {
	// Mutation holds the ops that bear on the read.
	Mutation command.Mutation `json:"mutation"`
	// Stamp stands in for the commit timestamp.
	Stamp seq.Timestamp `json:"stamp"`
	Get   *GetRequest   `json:"get"`
	Query *QueryRequest `json:"query"`
}

// Draft is what a DraftRequest gave. A refusal is a result too: the transaction
// may act on it.
type Draft struct {
	Doc           jsontext.Value `json:"doc,omitzero"`
	Result        QueryResult    `json:"result"`
	Err           *api.Error     `json:"error"`
	SchemaVersion uint64         `json:"schemaVersion"`
	// Reads holds each command.Read, encoded.
	Reads [][]byte `json:"reads"`
}

// Draft reads the shard as it would be after the transaction's ops.
func (s *Shard) Draft(req DraftRequest) (Draft, error) {
	return read(s, func(r reader) (Draft, error) {
		r.view.Touched = []kv.Range{}
		draft := Draft{SchemaVersion: r.state.active.Version}
		if err := req.run(r, &draft); err != nil {
			if draft.Err = api.AsError(err); draft.Err.Code.Passing() || IsOutOfRoom(err) {
				return draft, err
			}
		}
		touched, hasher := r.view.Touched, hasher{view: r.view, scan: r.view.Scan}
		r.view.Touched = nil
		for _, keys := range slices.Compact(touched) {
			var w codec.Writer
			command.Read{From: keys.From, To: keys.To, Digest: hasher.digest(keys.From, keys.To)}.Write(&w)
			if draft.Reads = append(draft.Reads, w); hasher.spent.Exceeds(readLimit) {
				return Draft{Err: errReadsTooLarge(), SchemaVersion: draft.SchemaVersion}, nil
			}
		}
		return draft, nil
	})
}

func (req *DraftRequest) run(r reader, draft *Draft) (err error) {
	imagined := r.state
	imagined.Clock, imagined.LastTs, imagined.LastSeq = req.Stamp, 0, draftSeq
	fx := effects{state: imagined}
	if outcome := (evaluator{view: r.view, before: &imagined, fx: &fx, rowsOnly: req.Get != nil}).mutate(&req.Mutation); outcome.Err != nil {
		return outcome.Err
	}
	var written kv.Layer
	for _, w := range fx.writes {
		written.Set(w.key, w.value)
	}
	defer r.view.Cover(&written)()
	switch {
	case req.Get != nil:
		draft.Doc, err = req.Get.run(r)
	case req.Query != nil:
		draft.Result, err = req.Query.run(r)
	}
	return err
}

// validate refuses a transaction whose reads have been overtaken.
func (e evaluator) validate(m *command.Mutation) *api.Error {
	if m.SchemaVersion != 0 && m.SchemaVersion != e.before.active.Version {
		return api.Errorf(api.Conflict, "the schema has changed since the transaction read; run it again")
	}
	if len(m.Reads) == 0 {
		return nil
	}
	for _, read := range m.Reads {
		if !strings.HasPrefix(read.From, tablesPrefix) || read.To != "" && !strings.HasPrefix(read.To, tablesPrefix) {
			return api.Errorf(api.Invalid, "\"reads\" has a token that no read gave")
		}
	}
	held, passed := gather(e.view, m.Reads)
	hasher := hasher{view: e.view, scan: held.scan}
	const keyWork = 256
	defer func() { e.fx.work += passed.Bytes + hasher.spent.Bytes + keyWork*(passed.Entries+hasher.spent.Entries) }()
	if passed.Exceeds(readLimit) {
		return errReadsTooLarge()
	}
	for _, read := range m.Reads {
		switch digest := hasher.digest(read.From, read.To); {
		case hasher.spent.Exceeds(readLimit):
			return errReadsTooLarge()
		case digest != read.Digest:
			return api.Errorf(api.Conflict, "rows that the transaction read have changed; run it again")
		}
	}
	return nil
}

// TableOf returns the one table that a transaction's read covers, if it keeps to one.
func TableOf(read command.Read) (_ catalog.ID, ok bool) {
	size := len(tablePrefix(0))
	if len(read.From) < size {
		return 0, false
	}
	table := catalog.ID(binary.BigEndian.Uint32([]byte(read.From[size-4 : size])))
	return table, strings.HasPrefix(read.From, tablePrefix(table)) && (read.To == "" || strings.HasPrefix(read.To, tablePrefix(table)))
}

var readLimit = kv.Cost{Entries: limits.TransactionEntries, Bytes: limits.TransactionBytes}

func errReadsTooLarge() *api.Error {
	return api.Errorf(api.TooLarge, "a transaction reads at most %d rows and index entries, of %d MiB; read less, or add an index",
		limits.TransactionEntries, limits.TransactionBytes>>20)
}

// gathered is keys and their values, in order.
type gathered []write

// gather passes each key once, however many of the ranges hold it, and stops past readLimit.
// A scan also steps over deleted keys, which no limit can count since replicas drop them at
// different times.
func gather(view *kv.View, reads []command.Read) (all gathered, spent kv.Cost) {
	var passed string
	for _, read := range slices.SortedFunc(slices.Values(reads), func(a, b command.Read) int { return strings.Compare(a.From, b.From) }) {
		for key, value := range view.Scan(kv.Range{From: max(read.From, passed), To: read.To}) {
			if spent = spent.Plus(kv.Cost{Bytes: len(key) + len(value), Entries: 1}); spent.Exceeds(readLimit) {
				return nil, spent
			}
			all = append(all, write{key, value})
		}
		passed = max(passed, read.To)
	}
	return all, spent
}

func (g gathered) scan(keys kv.Range) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		first, _ := slices.BinarySearchFunc(g, keys.From, func(w write, key string) int { return strings.Compare(w.key, key) })
		for _, w := range g[first:] {
			if w.key >= keys.To || !yield(w.key, w.value) {
				return
			}
		}
	}
}

// hasher digests ranges of keys, and stops early once it is past readLimit.
type hasher struct {
	view  *kv.View
	scan  func(kv.Range) iter.Seq2[string, string]
	spent kv.Cost
}

func (h *hasher) digest(from, to string) string {
	hash := sha256.New()
	var pair codec.Writer
	add := func(key, value string) {
		pair = pair[:0]
		pair.Text(key)
		pair.Text(value)
		hash.Write(pair)
		h.spent = h.spent.Plus(kv.Cost{Bytes: len(pair), Entries: 1})
	}
	if to == "" {
		add(from, h.view.Get(from))
	} else {
		add(from, "") // an empty range has its price too
	}
	for key, value := range h.scan(kv.Range{From: from, To: to}) {
		if add(key, value); h.spent.Exceeds(readLimit) {
			break
		}
	}
	return string(hash.Sum(nil)[:16])
}
