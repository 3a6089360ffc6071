package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"net"
	"slices"
	"strconv"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/kafkaproto"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/store"
)

// topics presents the shards as Kafka partitions.
type topics struct {
	*Cluster
	// idPrefix and a topic's number make its Kafka id.
	idPrefix [12]byte
}

// Kafka returns the cluster as the Kafka listener sees it.
func (c *Cluster) Kafka() kafkaproto.Cluster {
	hash := sha256.Sum256([]byte(c.ID()))
	hash[0] = hash[0]>>1 | 1 // never zero, nor a leading dash in Kafka's base64
	return &topics{c, [12]byte(hash[:12])}
}

func (t *topics) kafkaID(topic catalog.ID) [16]byte {
	return [16]byte(binary.BigEndian.AppendUint32(t.idPrefix[:], uint32(topic)))
}

func (t *topics) Metadata() kafkaproto.Metadata {
	m := kafkaproto.Metadata{ClusterID: t.ID(), Brokers: []kafkaproto.Broker{brokerOf(t.options.Self)}}
	for _, r := range t.peers {
		if last := r.report(); last.up {
			m.Brokers = append(m.Brokers, brokerOf(last.Self))
		}
	}
	slices.SortFunc(m.Brokers, func(a, b kafkaproto.Broker) int { return int(a.ID - b.ID) })
	placements := make([]kafkaproto.Placement, t.Shards())
	for i := range placements {
		placements[i] = t.placement(t.shard(i), m.Brokers)
	}
	if m.Controller = t.placement(t.shard(route.Meta), m.Brokers).Leader; m.Controller < 0 {
		m.Controller = int32(t.options.Self.Node) // any node forwards to the real one
	}
	c := t.Catalog()
	for _, name := range c.TopicNames() {
		ref := kafkaproto.TopicRef{Name: name, ID: t.kafkaID(c.Topics[name])}
		m.Topics = append(m.Topics, kafkaproto.Topic{TopicRef: ref, Partitions: placements[:c.Partitions(name, t.Shards())]})
	}
	return m
}

func brokerOf(node datadir.Node) kafkaproto.Broker {
	host, port, _ := net.SplitHostPort(node.Kafka) // the node checked it before it advertised it
	number, _ := strconv.ParseUint(port, 10, 16)
	return kafkaproto.Broker{ID: int32(node.Node), Host: host, Port: int32(number)}
}

// placement names no leader that is missing from brokers.
func (t *topics) placement(s *shard, brokers []kafkaproto.Broker) kafkaproto.Placement {
	r, current := t.reignOf(s)
	p := kafkaproto.Placement{Leader: -1, Epoch: store.Epoch(r.term)}
	for _, node := range s.nodes() {
		p.Replicas = append(p.Replicas, int32(node))
		if slices.ContainsFunc(brokers, func(b kafkaproto.Broker) bool { return b.ID == int32(node) }) {
			p.InSync = append(p.InSync, int32(node))
			if current && node == r.leader {
				p.Leader = int32(node)
			}
		}
	}
	return p
}

// Partition goes by the shard's own catalog, which is never behind Metadata's.
func (t *topics) Partition(ref kafkaproto.TopicRef, index int32) (kafkaproto.Partition, error) {
	if index < 0 || int(index) >= t.Shards() {
		return nil, kafkaproto.ErrUnknown
	}
	s := t.shard(int(index))
	if s.group == nil {
		return nil, raftshard.ErrNotLeader
	}
	_, leading := s.group.Leading() // first, so that the catalog is at least as new
	c := s.store.Status().Catalog
	if ref.ID != [16]byte{} {
		ref.Name = ""
		for name, topic := range c.Topics {
			if uint32(topic) == binary.BigEndian.Uint32(ref.ID[len(t.idPrefix):]) && t.kafkaID(topic) == ref.ID {
				ref.Name = name
			}
		}
	}
	topic, known := c.Topics[ref.Name]
	if leading && (!known || int(index) >= c.Partitions(ref.Name, t.Shards())) {
		return nil, kafkaproto.ErrUnknown
	}
	log, open := s.store.Partition(topic)
	if !known || !open {
		return nil, raftshard.ErrNotLeader
	}
	return partition{log, t.Cluster, s}, nil
}

type partition struct {
	store.Partition
	cluster *Cluster
	shard   *shard
}

// Leading is false for a log that a snapshot has since replaced.
func (p partition) Leading() (int32, bool) {
	if term, leading := p.shard.group.Leading(); leading && p.shard.store.Holds(p.Partition) {
		return store.Epoch(term), true
	}
	r, _ := p.cluster.reignOf(p.shard)
	return store.Epoch(r.term), false
}

func (p partition) Confirm(ctx context.Context) error { return p.shard.group.Barrier(ctx) }

func (p partition) Watch(wake chan<- struct{}) func() { return p.shard.group.Watch(wake) }
