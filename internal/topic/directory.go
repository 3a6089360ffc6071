package topic

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/seqstream/internal/catalog"
)

// UUID is a topic's id in the Kafka protocol.
type UUID = [16]byte

// Directory is every topic of a cluster at one moment. It is never changed.
type Directory struct {
	Catalog  *catalog.Catalog
	Registry *Registry

	byName map[string]*Topic
	byID   map[catalog.ID]*Topic
	// prefix and a topic's number make its UUID.
	prefix [12]byte
}

// Configs describes a change topic's policy in Kafka's terms.
func Configs(p catalog.Policy) map[string]string {
	keep := strconv.FormatInt(p.KeepMillis, 10)
	switch {
	case p.Compact:
		return map[string]string{cleanupPolicy: "compact", "min.compaction.lag.ms": keep, "delete.retention.ms": forever}
	case p.KeepMillis == catalog.Never:
		keep = "-1"
	}
	return map[string]string{retentionMs: keep}
}

// Lineage returns the part of a cluster's id that a restore keeps. Topics' ids go by it,
// so that clients which outlive the restore find the topics that they knew.
func Lineage(cluster string) string {
	lineage, _, _ := strings.Cut(cluster, "-")
	return lineage
}

// NewDirectory lists the change topics of c, and the ordinary ones of r.
func NewDirectory(cluster string, shards int, c *catalog.Catalog, r *Registry) *Directory {
	hash := sha256.Sum256([]byte(Lineage(cluster)))
	hash[0] = hash[0]>>1 | 1 // never zero, nor a leading dash in Kafka's base64
	d := &Directory{c, r, make(map[string]*Topic), make(map[catalog.ID]*Topic), [12]byte(hash[:12])}
	d.byName[Offsets.Name] = Offsets
	for _, t := range r.ByID {
		d.byName[t.Name] = t
	}
	for name, id := range c.Topics {
		d.byName[name] = &Topic{Name: name, ID: id, Partitions: int32(c.Partitions(name, shards)), Shards: shards, Configs: Configs(c.Policy(id))}
	}
	for _, t := range d.byName {
		d.byID[t.ID] = t
	}
	return d
}

// Named returns a topic, or nil.
func (d *Directory) Named(name string) *Topic { return d.byName[name] }

// Numbered returns a topic, or nil.
func (d *Directory) Numbered(id catalog.ID) *Topic { return d.byID[id] }

// Identified returns a topic, or nil.
func (d *Directory) Identified(id UUID) *Topic {
	if [12]byte(id[:12]) != d.prefix {
		return nil
	}
	return d.byID[NumberOf(id)]
}

// NumberOf undoes [Directory.UUID].
func NumberOf(id UUID) catalog.ID { return catalog.ID(binary.BigEndian.Uint32(id[12:])) }

// UUID returns a topic's id, which is new when a name is used again.
func (d *Directory) UUID(id catalog.ID) UUID {
	return UUID(binary.BigEndian.AppendUint32(d.prefix[:], uint32(id)))
}

// Names returns the topics in order.
func (d *Directory) Names() []string { return slices.Sorted(maps.Keys(d.byName)) }
