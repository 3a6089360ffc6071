package verify

// Faults of a node's data.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/internal/route"
)

// rebuild has a node copy one of its replicas anew, from the leader that it returns. That
// is nil if an election came between.
func (n *nemesis) rebuild(ctx context.Context, node *lab.Node) (shard int, _ *lab.Node) {
	shard = n.random.IntN(shards)
	for i := 0; i < shards && n.status.Shards[shard].Leader == node.ID; i++ {
		shard = (shard + 1) % shards
	}
	if _, err := n.operator.RebuildReplica(ctx, shard, node.ID); n.outcomeOf(err, client.ErrConditionFailed) != history.Acknowledged {
		return shard, nil
	}
	return shard, n.Node(n.status.Shards[shard].Leader)
}

// cutSnapshot stops the sender, the receiver or the connection, once some of it has passed.
func (n *nemesis) cutSnapshot(ctx context.Context, f *history.Fault) error {
	node := n.anyNode()
	n.Network.Slow(node.ID)
	defer n.Network.Heal()
	shard, sender := n.rebuild(ctx, node)
	if sender == nil {
		f.Kind = ""
		return nil
	}
	var transfer client.Joining
	missed := until(ctx, 6*time.Second, func() error {
		var status client.Cluster
		if err := get(ctx, sender, "/v1/cluster", &status); err != nil {
			return err
		}
		for _, transfer = range status.Shards[shard].Joining {
			if transfer.SentBytes > 0 && transfer.SentBytes < transfer.TotalBytes {
				return nil
			}
		}
		return errors.New("no snapshot was seen on its way")
	})
	if missed != nil {
		f.Kind, f.Detail = "rebuild", fmt.Sprintf("shard %d on node %d; %v", shard, node.ID, missed)
		return nil
	}
	f.Detail = fmt.Sprintf("shard %d from node %d to %d, at byte %d of %d, by ", shard, sender.ID, node.ID, transfer.SentBytes, transfer.TotalBytes)
	end := []*lab.Node{sender, node, nil}[n.random.IntN(3)]
	if end == nil {
		f.Detail += "a reset"
		n.Network.Reset(node.ID)
		return nil
	}
	f.Detail += fmt.Sprint("a kill of node ", end.ID)
	lab.Kill(end)
	return end.Start()
}

func (n *nemesis) emptyDisk(_ context.Context, f *history.Fault) error {
	node := n.anyNode()
	f.Detail = fmt.Sprint("node ", node.ID)
	return n.wipe(node)
}

// flipByte damages a file of a stopped node, and then checks the cluster as the runbook says.
// It ends by emptying the node, so that damage excuses nothing in a later fault.
func (n *nemesis) flipByte(ctx context.Context, f *history.Fault) (err error) {
	node := n.anyNode()
	lab.Kill(node)
	byKind := make(map[string][]string) // or it would nearly always be a segment
	err = filepath.WalkDir(node.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			byKind[filepath.Ext(path)] = append(byKind[filepath.Ext(path)], path)
		}
		return err
	})
	kinds := slices.Sorted(maps.Keys(byKind))
	for err == nil && f.Detail == "" {
		paths := byKind[kinds[n.random.IntN(len(kinds))]]
		f.Detail, err = n.flipIn(node, paths[n.random.IntN(len(paths))])
	}
	if err != nil {
		return err
	}
	n.damaged = node
	if err = n.examine(ctx, node); err == nil {
		err = n.heal(ctx)
	}
	if err != nil || n.damaged == nil {
		return err
	}
	return n.wipe(node)
}

// flipIn does nothing if it finds only unused space.
func (n *nemesis) flipIn(node *lab.Node, path string) (detail string, _ error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	for size, one := info.Size(), []byte{0}; size > 0; size -= size/16 + 1 {
		at := n.random.Int64N(size)
		if _, err := file.ReadAt(one, at); err != nil {
			return "", err
		}
		if one[0] != 0 {
			one[0] ^= byte(1 + n.random.IntN(255))
			_, err := file.WriteAt(one, at)
			name, _ := filepath.Rel(node.Dir, path)
			return fmt.Sprintf("byte %d of %s on node %d", at, name, node.ID), errors.Join(err, file.Sync())
		}
	}
	return "", nil
}

// examine has every checksum read. A replica may fail that, and must not just differ.
func (n *nemesis) examine(ctx context.Context, node *lab.Node) error {
	for shard := route.Meta; shard < shards; shard++ {
		if err := n.heal(ctx, node); err != nil {
			return err
		}
		check, _ := n.operator.CheckShard(ctx, shard) // damage may stop the node that was asked
		if len(check.Replicas) > 0 && !check.Equal && !slices.ContainsFunc(check.Replicas, func(d client.ReplicaDigest) bool { return d.Error != "" }) {
			n.incident("ordered", "node %d was damaged, and the replicas of shard %d differ without an error: %+v", node.ID, shard, check.Replicas)
			return n.wipe(node)
		}
	}
	return nil
}

// fillDisk leaves less than the reserve or, without warning, nothing. That may stop the node.
func (n *nemesis) fillDisk(ctx context.Context, f *history.Fault) error {
	node, room := n.anyNode(), []int64{0, 200 << 20}[n.random.IntN(2)]
	f.Detail = fmt.Sprintf("node %d has %d MiB left", node.ID, room>>20)
	node.Disk.SetRoom(room)
	n.hold(ctx, time.Second, 3*time.Second)
	if node.Disk.SetRoom(-1); room > 0 {
		return nil
	}
	select {
	case <-node.Exited():
		f.Detail += ", and stops"
	case <-time.After(time.Second):
		lab.Kill(node) // it may be on its way down
	}
	// The kernel tells of a write that it could not make at the file's next sync, in any process.
	n.excused = node
	defer func() { n.excused = nil }()
	return n.heal(ctx, node)
}

func (n *nemesis) cutPowerOfOne(_ context.Context, f *history.Fault) error {
	node := n.leader()
	f.Detail = fmt.Sprint("node ", node.ID)
	return n.cutPower(f, node)
}

func (n *nemesis) cutPowerOfAll(_ context.Context, f *history.Fault) error {
	f.Detail = "every node"
	return n.cutPower(f, n.Nodes...)
}

func (n *nemesis) cutPower(f *history.Fault, nodes ...*lab.Node) error {
	lab.Kill(nodes...)
	var blocks, names int
	for _, node := range nodes {
		loss, err := node.Disk.CutPower(rand.New(rand.NewPCG(n.random.Uint64(), 0)))
		if err != nil {
			return err
		}
		lostBlocks, lostNames := loss.Total()
		blocks, names = blocks+lostBlocks, names+lostNames
	}
	f.Detail += fmt.Sprintf("; the power cut takes %d blocks and %d names", blocks, names)
	return start(nodes...)
}
