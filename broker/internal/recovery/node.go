// Package recovery works on the directories of nodes that are not running: it makes
// one from a backup, and a backup from those that have outlived their cluster.
package recovery

import (
	"errors"
	"fmt"
	"log/slog"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/store"
)

// node is a directory's store and Raft logs, with no group running on them.
type node struct {
	dir    *datadir.Dir
	db     *store.DB
	host   *raftshard.Host
	shards []*store.Shard
}

func open(dir *datadir.Dir, log *slog.Logger) (n *node, err error) {
	n = &node{dir: dir}
	ignore := func(error) {} // the call at hand, or Close, fails too
	if n.db, err = store.Open(dir.StorePath(), store.Options{Log: log, OnFailure: ignore}); err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	if n.host, err = raftshard.OpenHost(dir.RaftPath(), raftshard.Options{Log: log, OnFailure: ignore}); err != nil {
		return nil, errors.Join(fmt.Errorf("open the Raft log: %w", err), n.db.Close())
	}
	return n, nil
}

func (n *node) openShard(id int) (*store.Shard, error) {
	shard, err := n.db.OpenShard(id)
	if err == nil {
		n.shards = append(n.shards, shard)
	}
	return shard, err
}

func (n *node) close() (err error) {
	for _, shard := range n.shards {
		err = errors.Join(err, shard.Close())
	}
	return errors.Join(err, n.host.Close(), n.db.Close())
}
