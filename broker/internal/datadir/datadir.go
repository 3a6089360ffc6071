// Package datadir owns a node's data directory: who may use it, and whose it is.
//
//	lock       held while a node runs
//	node.json  the node's identity and its cluster's charter
//	raft.db    the Raft logs, whose newest entries are in raft.db.journal
//	store/     documents and topics
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/raftshard"
)

// formatVersion covers node.json, the directory's layout and raft.db.
const formatVersion = 1

const (
	lockName     = "lock"
	identityName = "node.json"
	raftName     = "raft.db"
	storeName    = "store"
)

// Charter is what the founders of a cluster agreed on. It never changes.
type Charter struct {
	Cluster  string `json:"cluster"`
	Shards   int    `json:"shards"`
	Founders []Node `json:"founders"`
}

// PeerOf returns the peer address that a founder had.
func (c *Charter) PeerOf(id int) string {
	for _, node := range c.Founders {
		if node.Node == id {
			return node.Peer
		}
	}
	return ""
}

// Node is a member and the addresses that it advertises.
type Node struct {
	raftshard.Member
	HTTP  string `json:"http"`
	Kafka string `json:"kafka"`
	Peer  string `json:"peer"`
}

type identity struct {
	Format  int              `json:"format"`
	Self    raftshard.Member `json:"self"`
	Charter *Charter         `json:"charter"`
}

// Dir is a locked data directory.
type Dir struct {
	path    string
	lock    *flock.Flock
	self    raftshard.Member
	charter atomic.Pointer[Charter]
}

// Open locks the directory of the given node, or makes a new one. Node 0 stands
// for whichever node the directory belongs to, or 1 for a new one.
func Open(path string, node int) (*Dir, error) {
	if err := disk.MakeDir(path); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockName))}
	switch locked, err := d.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("data directory: %w", err)
	case !locked:
		return nil, fmt.Errorf("data directory %s is in use by another seqstream process", path)
	}
	if err := d.load(node); err != nil {
		_ = d.Close()
		return nil, fmt.Errorf("data directory %s %w", path, err)
	}
	return d, nil
}

func (d *Dir) load(node int) error {
	text, err := os.ReadFile(filepath.Join(d.path, identityName))
	if errors.Is(err, os.ErrNotExist) {
		return d.create(max(node, 1))
	}
	var stored identity
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	switch {
	case stored.Format > formatVersion:
		return fmt.Errorf("has format %d, from a newer release; this one reads %d", stored.Format, formatVersion)
	case err != nil || stored.Format == 0:
		return errors.Join(fmt.Errorf("has a %s that cannot be read", identityName), err)
	case node != 0 && node != stored.Self.Node:
		return fmt.Errorf("belongs to node %d, not node %d", stored.Self.Node, node)
	}
	d.self = stored.Self
	d.charter.Store(stored.Charter)
	// A member that has forgotten its votes or its rows could undo a commit.
	for _, name := range []string{raftName, storeName} {
		if info, err := os.Stat(filepath.Join(d.path, name)); stored.Charter != nil && (err != nil || !info.IsDir() && info.Size() == 0) {
			return fmt.Errorf("has lost its %s; restore it, or empty the directory so that the node rebuilds from its peers", name)
		}
	}
	return nil
}

func (d *Dir) create(node int) error {
	for _, name := range []string{raftName, storeName} {
		if _, err := os.Stat(filepath.Join(d.path, name)); err == nil {
			return fmt.Errorf("has a %s but no %s; restore that file, or use an empty directory", name, identityName)
		}
	}
	d.self = raftshard.Member{Node: node, Incarnation: strings.ToLower(rand.Text()[:12])}
	if err := d.SetCharter(nil); err != nil {
		return fmt.Errorf("cannot be written: %w", err)
	}
	return nil
}

// Self returns the node in this life of its directory.
func (d *Dir) Self() raftshard.Member { return d.self }

// Charter returns nil until the node belongs to a cluster.
func (d *Dir) Charter() *Charter { return d.charter.Load() }

// SetCharter ties the directory to a cluster. The store and the Raft log must
// exist by then.
func (d *Dir) SetCharter(c *Charter) error {
	text, err := json.Marshal(identity{formatVersion, d.self, c}, jsontext.WithIndent("  "))
	if err == nil {
		err = disk.Replace(filepath.Join(d.path, identityName), append(text, '\n'))
	}
	if err == nil {
		d.charter.Store(c)
	}
	return err
}

// RaftPath returns the file of the Raft logs.
func (d *Dir) RaftPath() string { return filepath.Join(d.path, raftName) }

// StorePath returns the directory of the store.
func (d *Dir) StorePath() string { return filepath.Join(d.path, storeName) }

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }
