package consumer

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.com/seqstream/client"
	"example.com/seqstream/seq"
)

// Commit is all that one mutation did to the wanted tables, or a page of a snapshot.
type Commit struct {
	Shard int
	Seq   seq.Seq
	Ts    seq.Timestamp
	// Changes has rows by table and _id, and then events in the order given.
	Changes []Change
	// Snapshot marks a page of rows as they were after commit Seq. It has no Ts. A
	// shard's last page comes even if it is empty.
	Snapshot bool
	// Position is where the shard resumes once this is handled. Previous is what a
	// [Store] holds until then, if the handler writes its positions there.
	Position, Previous Position

	// snapshot is one more than the commit at which the shard's unfinished snapshot
	// began, or 0.
	snapshot seq.Seq
	// next is the offset after the commit's last record.
	next int64
	// gaps are those that the shard has crossed since the handler's last commit.
	gaps []gap
}

// gap is the offsets that a restore passed over. Neither end belongs to it.
type gap struct{ from, to int64 }

// Op is what a change did.
type Op string

// The ops.
const (
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
	// Publish is an event.
	Publish Op = "publish"
	// Read is a row that was republished, and has not changed.
	Read Op = "read"
	// Copy is a row of a snapshot.
	Copy Op = "copy"
)

// Change is a changed row, or an event.
type Change struct {
	// Table is also the topic of an event.
	Table string
	Op    Op
	// Key is the Kafka record's. ShardKey and ID are set only for a row.
	Key, ShardKey, ID string
	// Value is the event, or the document after the change. It is nil for a hard
	// delete, and in a [Config.Topic] for any delete.
	Value json.RawMessage
	// Headers holds those that an event was given.
	Headers map[string]string
	// Early marks a change of a row that a snapshot has yet to reach. If the row is
	// live by then, a Copy will follow. So a handler that adds things up skips it,
	// and one that keeps a copy need not care.
	Early bool
}

// Row is a change with its document decoded. After a hard delete, only ID is set in
// the embedded row.
type Row[T any] struct {
	client.Row[T]
	Op       Op
	ShardKey string
	Early    bool
}

// Rows returns a commit's changes of one table.
func Rows[T any](commit Commit, table client.Table[T]) ([]Row[T], error) {
	var rows []Row[T]
	for _, change := range commit.Changes {
		if change.Table != string(table) || change.Op == Publish {
			continue
		}
		row, err := Decode(change, table)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Decode returns one change of a table as a row.
func Decode[T any](change Change, table client.Table[T]) (row Row[T], err error) {
	row = Row[T]{Row: client.Row[T]{ID: change.ID}, Op: change.Op, ShardKey: change.ShardKey, Early: change.Early}
	if change.Value != nil {
		row.Row, err = table.Decode(change.Value)
	}
	return row, err
}

// Events returns a commit's events of one topic.
func Events[T any](commit Commit, topic string) ([]client.Event[T], error) {
	var events []client.Event[T]
	for _, change := range commit.Changes {
		if change.Table != topic || change.Op != Publish {
			continue
		}
		event := client.Event[T]{Key: change.Key, Headers: change.Headers}
		if change.Value != nil { // as a field, it decodes by a document's rules whatever it is
			holder, err := client.Table[struct{ Value T }](topic).Decode(slices.Concat([]byte(`{"Value":`), change.Value, []byte("}")))
			if err != nil {
				return nil, fmt.Errorf("event with key %q: %w", change.Key, err)
			}
			event.Value = holder.Doc.Value
		}
		events = append(events, event)
	}
	return events, nil
}
