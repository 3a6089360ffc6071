// Package history holds what clients saw of a cluster, and checks each guarantee against
// it. It talks to no cluster, so a saved history gives the same verdicts again.
//
// Most checks rest on the logs as they were read once the faults had ended: whatever a
// client was told or shown before must agree with them.
package history

import (
	"fmt"
	"time"

	"example.com/seqstream/seq"
)

// Time counts from the start of the run, on the one clock that no fault touches.
type Time = time.Duration

// Span is a call, with the client's retries.
type Span struct{ Began, Ended Time }

// Outcome is what a writer was told.
type Outcome string

// An Unknown write may have committed, or not.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused"
	Unknown      Outcome = "unknown"
)

// History is one run.
type History struct {
	Writes       []Write
	Produced     []Produced
	Transactions []Transaction
	Pages        []Page
	Readings     []Reading
	// Stream and Merged are what package consumer delivered, by shard and as one stream.
	Stream, Merged []Delivery
	Positions      []Position
	Probes         []Probe
	Faults         []Fault
	Incidents      []Incident

	// Changes has each shard's seqstream.changes, and Topics the other partitions.
	Changes, Topics []Log
	// Views are the tables at the end, each as it was found in another way.
	Views   []View
	Digests []Digests
}

// Write is a mutation. Each of its documents and events has its ID, which starts at 1.
type Write struct {
	Span
	ID      int
	Outcome Outcome
	// Shape is the sum of ShapeOf over the records that it should publish.
	Shape uint32
	Shard int
	Seq   seq.Seq
	Ts    seq.Timestamp
}

// Produced is a record for an ordinary topic. A partition's are sent in order of ID.
type Produced struct {
	Partition
	ID      int
	Outcome Outcome
	Offset  int64
}

// Partition names one.
type Partition struct {
	Topic string
	Index int
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Keeping says which records a log may have lost.
type Keeping string

// The ways of keeping.
const (
	Whole     Keeping = "whole"
	Trimmed   Keeping = "trimmed"
	Compacted Keeping = "compacted"
)

// Log is a partition at the end.
type Log struct {
	Partition
	Ordinary bool
	Keeping  Keeping
	Records  []Record
	// Cuts are the ends of its batches, and the starts and watermarks that were seen.
	Cuts []int64
}

// Record is a Kafka record.
type Record struct {
	Sighting
	Table, Key string
	Deleted    bool
	// Write and Stamp are from its value: who wrote it, and the resolved placeholder.
	Write int
	Stamp seq.Timestamp
	// The rest is from its headers.
	Seq       seq.Seq
	Ts        seq.Timestamp
	Row, Rows int
}

// Sighting is an offset, and a checksum of what was there.
type Sighting struct {
	Offset int64
	Sum    uint32
}

// Reading is what a reader saw of a partition, in order, until it had reached the end.
type Reading struct {
	Partition
	Reader string
	// Repeats is set for a group, whose next member goes back to the last commit.
	Repeats bool
	Seen    []Sighting
}

// Page is one answer of a table's feed of changes.
type Page struct {
	Span
	Table         string
	Shard         int
	After, Cursor seq.Seq
	More          bool
	Rows          []Row
}

// Row is a document. Key is as in a record.
type Row struct {
	Table, Key string
	Seq        seq.Seq
	Write      int
}

// View is every live row.
type View struct {
	Name string
	Rows []Row
}

// Delivery is a commit as a handler got it.
type Delivery struct {
	At      Time
	Shard   int
	Seq     seq.Seq
	Ts      seq.Timestamp
	Changes int
}

// Position is a group's offset as it was read back, by a client that only raises it.
type Position struct {
	At                      Time
	Acknowledged, Sent, Got int64
}

// Probe is a read from outside a shard's history.
type Probe struct {
	Asked, Answer string
	// Loud says that the answer stops a reader.
	Loud bool
}

// Digests are those of one group's replicas.
type Digests struct {
	Shard  int
	ByNode map[int]string
}

// Fault is something that was done to the cluster. It ended once all was healthy again.
type Fault struct {
	Span
	Kind, Detail string
	// Orphaned lists the shards whose leader was killed as it began, if nothing else was.
	Orphaned []int
}

// Incident is a failure that needs no checker, such as a node that stopped by itself.
type Incident struct {
	At        Time
	Guarantee string
	What      string
}
