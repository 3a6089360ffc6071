// Package command defines what travels through a shard's Raft log, and its
// stored form. A command carries every clock reading and generated id that it
// needs, so applying it is deterministic.
package command

import (
	"fmt"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/seq"
)

// Command is one of the pointer types in this package.
type Command interface {
	tag() tag
	write(*codec.Writer)
	read(*codec.Reader)
}

// tag names a command's layout. The values are stored: a changed layout takes a
// new tag, and the old one stays readable.
type tag byte

const (
	tagMutation tag = iota + 1
	tagPrepare
	tagStep
	tagFinish
	tagSweep
	tagTopics
	tagProduce
	tagTrim
	tagCompact
	tagGroupWrite
	tagFence
	tagWatermark
	tagRoster
	tagMark
	tagAccess
)

// Outcome is what applying a command gave.
type Outcome struct {
	Err *api.Error `json:"error,omitzero"`

	// Seq is 0 if the mutation published nothing.
	Seq seq.Seq       `json:"seq,omitzero"`
	Ts  seq.Timestamp `json:"ts,omitzero"`
	// Replayed marks the outcome of an earlier attempt, which had GeneratedIDs.
	Replayed     bool     `json:"replayed,omitzero"`
	GeneratedIDs []string `json:"generatedIds,omitzero"`

	// Offset is where a Produce went, or where a Trim left its log to start.
	Offset int64 `json:"offset,omitzero"`
	// KafkaCode is the refusal of a Produce.
	KafkaCode int16 `json:"kafkaCode,omitzero"`

	// More says that a Step, a Sweep or a Trim left work for another.
	More bool `json:"more,omitzero"`
}

// Encode returns the stored form of c.
func Encode(c Command) []byte {
	w := append(make(codec.Writer, 0, 512), byte(c.tag()))
	c.write(&w)
	return w
}

func decode(record string) (Command, error) {
	r := codec.NewReader(record)
	var c Command
	switch t := tag(r.Byte()); t {
	case tagMutation:
		c = new(Mutation)
	case tagPrepare:
		c = new(Prepare)
	case tagStep:
		c = new(Step)
	case tagFinish:
		c = new(Finish)
	case tagSweep:
		c = new(Sweep)
	case tagTopics:
		c = new(Topics)
	case tagProduce:
		c = new(Produce)
	case tagTrim:
		c = new(Trim)
	case tagCompact:
		c = new(Compact)
	case tagGroupWrite:
		c = new(GroupWrite)
	case tagFence:
		c = new(Fence)
	case tagWatermark:
		c = new(Watermark)
	case tagRoster:
		c = new(Roster)
	case tagMark:
		c = new(Mark)
	case tagAccess:
		c = new(Access)
	default:
		return nil, fmt.Errorf("command %d is from a newer release", t)
	}
	c.read(r)
	return c, r.Finish()
}
