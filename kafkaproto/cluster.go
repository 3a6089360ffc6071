package kafkaproto

import (
	"context"
	"encoding/hex"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Cluster is the node, as the listener sees it.
type Cluster interface {
	// Metadata returns what the node knows, without waiting.
	Metadata() Metadata
	// Refresh makes Metadata list every topic that was created before the call.
	Refresh(ctx context.Context) error
	// Partition finds this node's replica of a partition. The error is
	// [ErrUnknown] only if the node is sure that there is no such partition.
	Partition(topic TopicRef, index int32) (Partition, error)
}

// ErrUnknown reports a topic or a partition that does not exist.
var ErrUnknown = errors.New("no such topic or partition")

// TopicRef names a topic by its ID or, if that is zero, by its name.
type TopicRef struct {
	Name string
	ID   [16]byte
}

// Metadata describes the cluster.
type Metadata struct {
	ClusterID  string
	Controller int32
	// Brokers lists the nodes that are up.
	Brokers []Broker
	Topics  []Topic
}

// Broker is a node's Kafka address.
type Broker struct {
	ID   int32
	Host string
	Port int32
}

// Topic has a Placement for each of its partitions.
type Topic struct {
	TopicRef
	Partitions []Placement
}

// Placement says who holds a partition.
type Placement struct {
	// Leader is -1 during an election. Epoch then stays as it was.
	Leader, Epoch    int32
	Replicas, InSync []int32
}

// Partition is a replica that holds only committed records.
type Partition interface {
	Log
	// Leading returns the latest epoch, and whether this node leads in it and has
	// applied all that earlier leaders committed.
	Leading() (epoch int32, ok bool)
	// Confirm returns once the log holds all that was committed before the call.
	Confirm(ctx context.Context) error
	// Watch sends on wake when there may be new records or a new leader.
	Watch(wake chan<- struct{}) (stop func())
}

// Log is a partition's record batches.
type Log interface {
	// Bounds returns the first offset, and the one that the next record will get.
	Bounds() (start, end int64)
	// Read returns whole batches, from the one that holds offset, with the bounds
	// of the same moment. Only with atLeastOne may it exceed maxBytes.
	Read(offset int64, maxBytes int, atLeastOne bool) (batches []byte, start, end int64, err error)
	// FindTime returns the first record no older than millis, or an offset of -1.
	FindTime(millis int64) (offset, time int64, err error)
	// MaxTime returns the time of the latest record.
	MaxTime() int64
	// Epochs yields each leader epoch that wrote anything, with its first offset.
	Epochs(yield func(epoch int32, start int64) bool)
}

// notLeader stands for every passing failure of a read. Clients retry it, and
// hand several of the other retriable codes to the application.
var notLeader = kerr.NotLeaderForPartition.Code

// led is a partition that this node was leading when it looked.
type led struct {
	Partition
	epoch int32
}

// lead returns a partition that this node may serve to a client that believes
// in clientEpoch, or else an error code.
func (s *Server) lead(topic TopicRef, index, clientEpoch int32) (led, int16) {
	p, err := s.cluster.Partition(topic, index)
	switch {
	case errors.Is(err, ErrUnknown):
		return led{}, topic.unknown()
	case err != nil:
		return led{}, notLeader
	}
	switch epoch, leading := p.Leading(); {
	case clientEpoch >= 0 && clientEpoch < epoch:
		return led{}, kerr.FencedLeaderEpoch.Code
	case clientEpoch > epoch:
		return led{}, kerr.UnknownLeaderEpoch.Code
	case !leading:
		return led{}, notLeader
	default:
		return led{p, epoch}, 0
	}
}

// leadConfirmed is lead for an answer that a client may move its position by. A
// deposed leader's would be stale, and so make it skip or rewind.
func (s *Server) leadConfirmed(ctx context.Context, topic TopicRef, index, clientEpoch int32) (led, int16) {
	p, code := s.lead(topic, index, clientEpoch)
	if code != 0 {
		return p, code
	}
	if err := p.Confirm(ctx); err != nil {
		return led{}, notLeader
	}
	return s.lead(topic, index, clientEpoch)
}

func (t TopicRef) hasID() bool { return t.ID != [16]byte{} }

func (t TopicRef) unknown() int16 {
	if t.hasID() {
		return kerr.UnknownTopicID.Code
	}
	return kerr.UnknownTopicOrPartition.Code
}

// readFailed logs a failure of the disk, and returns the code to answer with.
func (s *Server) readFailed(topic TopicRef, index int32, err error) int16 {
	s.log.Error("could not read a partition", "topic", topic.Name, "topicId", hex.EncodeToString(topic.ID[:]), "partition", index, "error", err)
	return notLeader
}
