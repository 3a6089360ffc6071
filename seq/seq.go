package seq

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Seq is a _commitSeq: the place of a commit in its shard's order. It strictly
// increases within a shard, has gaps, and says nothing across shards. Zero
// comes before every commit.
//
// It is also an offset in the topic seqstream.changes: a consumer that seeks to
// the last Seq it processed gets exactly the commits that follow.
type Seq int64

// Timestamp is a commit timestamp in nanoseconds since the Unix epoch. It
// strictly increases within a shard, whatever the clocks do. Its JSON form is a
// decimal string, because JavaScript would round the number.
type Timestamp int64

// Pending stands for the timestamp of the commit that writes it. It sorts after
// every real timestamp, as that commit will.
const Pending Timestamp = math.MaxInt64

const pendingJSON = `{"$commitTs":true}`

// IsPending reports whether t is the placeholder and not a real timestamp.
func (t Timestamp) IsPending() bool { return t == Pending }

// Time returns t as a wall-clock time.
func (t Timestamp) Time() time.Time { return time.Unix(0, int64(t)) }

// String returns t in decimal.
func (t Timestamp) String() string {
	if t.IsPending() {
		return "pending"
	}
	return strconv.FormatInt(int64(t), 10)
}

// MarshalJSON writes a decimal string, or the placeholder for [Pending].
func (t Timestamp) MarshalJSON() ([]byte, error) {
	if t.IsPending() {
		return []byte(pendingJSON), nil
	}
	return append(strconv.AppendInt([]byte{'"'}, int64(t), 10), '"'), nil
}

// UnmarshalJSON reads what [Timestamp.MarshalJSON] writes.
func (t *Timestamp) UnmarshalJSON(data []byte) error {
	switch text := string(data); {
	case text == "null":
		return nil
	case text == pendingJSON:
		*t = Pending
		return nil
	case len(text) > 2 && text[0] == '"':
		if n, err := strconv.ParseInt(text[1:len(text)-1], 10, 64); err == nil && !Timestamp(n).IsPending() {
			*t = Timestamp(n)
			return nil
		}
	}
	return fmt.Errorf("seq: a commit timestamp is a decimal string, not %.40s", data)
}
