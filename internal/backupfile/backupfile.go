// Package backupfile writes and reads a backup:
//
//	the line "seqstream backup 1"
//	a frame with the Manifest
//	for the metadata group, and then for each data shard:
//	  a frame with the Shard
//	  frames with its snapshot
//	  a frame for each Entry
//	an empty frame that marks the end
package backupfile

import (
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/codec"
)

const (
	magic   = "seqstream backup "
	version = 1
)

// Manifest describes the whole.
type Manifest struct {
	Cluster string    `json:"cluster"`
	Shards  int       `json:"shards"`
	TakenAt time.Time `json:"takenAt"`
	// Format is the command.Format that the snapshots and entries need.
	Format int `json:"format"`
	// Salvaged says that it was made from stopped nodes' directories, and so is not of one instant.
	Salvaged bool `json:"salvaged"`
}

// Shard describes the replica that a shard was copied from.
type Shard struct {
	ID   int `json:"id"`
	Node int `json:"node"`
	// CommitSeq is the snapshot's, and Entries counts what is to be applied after it.
	CommitSeq int64 `json:"commitSeq"`
	Entries   int   `json:"entries"`
	// AsOf is the time of the last that the replica knew.
	AsOf time.Time `json:"asOf"`
}

// Entry is a Raft entry that the snapshot lacks.
type Entry struct {
	Index, Term uint64
	// Doubtful says that the lost nodes may have committed something else in its place.
	// All that follow are doubtful too.
	Doubtful bool
	Data     []byte
}

// Writer takes the parts in their order. A snapshot goes to Write.
type Writer struct{ *Encoder }

// NewWriter begins a backup.
func NewWriter(out io.Writer, m Manifest) (Writer, error) {
	w := Writer{NewEncoder(out)}
	if _, err := fmt.Fprintf(out, "%s%d\n", magic, version); err != nil {
		return w, err
	}
	return w, w.putJSON(KindManifest, m)
}

func (w Writer) putJSON(kind Kind, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.Put(kind, text)
}

// Shard begins a shard.
func (w Writer) Shard(s Shard) error { return w.putJSON(KindShard, s) }

// Entry adds one of its entries.
func (w Writer) Entry(e Entry) error {
	var payload codec.Writer
	payload.Uint(e.Index)
	payload.Uint(e.Term)
	payload.Bool(e.Doubtful)
	return w.Put(KindEntry, append(payload, e.Data...))
}

// End marks the backup as whole.
func (w Writer) End() error { return w.Put(KindEnd, nil) }
