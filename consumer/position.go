package consumer

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"example.com/seqstream/seq"
)

// Position is a place between two of a shard's commits. Store it as text.
type Position struct {
	// Seq is the last commit that has been handled.
	// In a [Config.Topic], it is 0 until there has been one.
	Seq seq.Seq
	// In a topic other than seqstream.changes, next is the offset that follows.
	topic topicID
	next  int64
	// While copying, a snapshot that started at commit began has delivered the rows
	// up to and including last.
	copying bool
	began   seq.Seq
	last    rowName
}

// rowName sorts as a snapshot goes. Without an id, it comes before its table's rows.
type rowName struct{ table, shardKey, id string }

func (r rowName) compare(other rowName) int {
	return cmp.Or(strings.Compare(r.table, other.table), strings.Compare(r.shardKey, other.shardKey), strings.Compare(r.id, other.id))
}

// offset is where the topic is read from next.
func (p Position) offset() int64 {
	if p.topic == (topicID{}) {
		return int64(p.Seq)
	}
	return p.next
}

// positionAt is the position before an offset.
func positionAt(topic topicID, offset int64) Position {
	if topic == (topicID{}) {
		return Position{Seq: seq.Seq(offset)}
	}
	return Position{topic: topic, next: offset}
}

// Copying reports whether the shard's snapshot has rows left. Once it has none, what
// the handler has been given is the shard's tables as of Seq.
func (p Position) Copying() bool { return p.copying }

// covers reports whether a snapshot has no more to say about a change.
func (p Position) covers(c *Change) bool {
	return !p.copying || c.Op == Publish || (rowName{c.Table, c.ShardKey, c.ID}).compare(p.last) <= 0
}

// furthest takes the later commit of the two, and the later point of the snapshot.
func (p Position) furthest(other Position) Position {
	if p.copying && (!other.copying || other.last.compare(p.last) > 0) {
		p.copying, p.began, p.last = other.copying, other.began, other.last
	}
	p.Seq, p.next = max(p.Seq, other.Seq), max(p.next, other.next)
	return p
}

// isPast reports whether p comes after other in one consumer's life, in which the
// zero Position is the first.
func (p Position) isPast(other Position) bool {
	return p != other && (other == Position{} || p.furthest(other) == p)
}

const (
	copyMark  = "copy:"
	topicMark = "topic:"
)

// note is the position less its Seq and its offset. A group stores it.
func (p Position) note() string {
	switch {
	case p.topic != topicID{}:
		return topicMark + hex.EncodeToString(p.topic[:])
	case p.copying:
		return copyMark + url.Values{"began": {fmt.Sprint(p.began)}, "table": {p.last.table}, "key": {p.last.shardKey}, "id": {p.last.id}}.Encode()
	}
	return ""
}

// noted ignores a note that is not this package's, as another Kafka client may leave.
func noted(at Position, note string) (Position, error) {
	if text, own := strings.CutPrefix(note, topicMark); own {
		if id, err := hex.DecodeString(text); err == nil && len(id) == len(at.topic) {
			at.topic = topicID(id)
		}
	}
	query, copying := strings.CutPrefix(note, copyMark)
	if !copying || at.topic != (topicID{}) {
		return at, nil
	}
	values, err := url.ParseQuery(query)
	began, badNumber := strconv.ParseInt(values.Get("began"), 10, 64)
	return copyingAt(at.Seq, seq.Seq(began), rowName{values.Get("table"), values.Get("key"), values.Get("id")}), cmp.Or(err, badNumber)
}

func copyingAt(at, began seq.Seq, last rowName) Position {
	return Position{Seq: at, copying: true, began: began, last: last}
}

// String returns Seq in decimal, followed by more while a snapshot goes on, and in a
// [Config.Topic].
func (p Position) String() string {
	if p.topic != (topicID{}) {
		return fmt.Sprintf("%d %s %d", p.Seq, p.note(), p.next)
	}
	return strings.TrimSpace(strconv.FormatInt(int64(p.Seq), 10) + " " + p.note())
}

// MarshalText is String.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what String returns.
func (p *Position) UnmarshalText(text []byte) error {
	number, rest, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	note, offset, hasOffset := strings.Cut(rest, " ")
	at, badNumber := strconv.ParseUint(number, 10, 63)
	next, badOffset := strconv.ParseUint(cmp.Or(offset, "0"), 10, 63)
	parsed, badNote := noted(Position{Seq: seq.Seq(at), next: int64(next)}, note)
	if cmp.Or(badNumber, badOffset, badNote) != nil || parsed.note() != note || hasOffset != (parsed.topic != topicID{}) {
		return fmt.Errorf("consumer: %.80q is not a position", text)
	}
	*p = parsed
	return nil
}

// Store keeps positions in the caller's own database. Different shards call it
// concurrently.
//
// A handler that writes [Commit.Position] there in the same transaction as its
// effects has each commit take effect once. After any error of the handler's or of
// Save's, the consumer resumes from the stored position if that has moved on.
//
// A process may go on for a moment after its Group has expelled it. So in a Group,
// such a handler must fail unless the store holds [Commit.Previous], and Save unless
// it holds previous or nothing.
type Store interface {
	// Load returns false for a shard that has no position yet.
	Load(ctx context.Context, shard int) (position Position, found bool, err error)
	// Save also gets past the commits that the handler is not given.
	Save(ctx context.Context, shard int, previous, next Position) error
}
