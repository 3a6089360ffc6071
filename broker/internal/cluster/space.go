package cluster

// A replica must store whatever its group commits, so only a leader can protect a
// disk, by proposing nothing that adds data. It does so for every node that is up
// and follows the shard. Apply never looks at a disk, and all else goes on.

import (
	"cmp"
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
)

// Disk is the state of the file system that holds a node's directory.
type Disk struct {
	FreeBytes    int64 `json:"freeBytes"`
	ReserveBytes int64 `json:"reserveBytes"`
	// Full says that writes to the node's shards are refused.
	Full bool `json:"full"`
}

// resumeBytes is well above the reserve, so that writes do not stop and start with
// each compaction.
func (d Disk) resumeBytes() int64 { return d.ReserveBytes + d.ReserveBytes/4 }

// Disk returns this node's latest reading. It never waits.
func (c *Cluster) Disk() Disk { return *cmp.Or(c.disk.Load(), new(Disk)) }

func (c *Cluster) diskOf(node int) Disk {
	if node == c.options.Self.Node {
		return c.Disk()
	}
	return c.reportOf(node).Disk
}

func (c *Cluster) roomOf(node int) int64 {
	d := c.diskOf(node)
	return d.FreeBytes - d.ReserveBytes
}

// watchDisk takes a reading, and keeps the last one if it cannot.
func (c *Cluster) watchDisk(context.Context) {
	if err := c.readDisk(); err != nil {
		c.options.Log.Debug("could not read the disk's free space", "error", err)
	}
}

func (c *Cluster) readDisk() error {
	free, err := c.options.FreeBytes(c.options.Dir.StorePath())
	if err != nil {
		return err
	}
	// A compaction writes its new tables before it deletes the old.
	was, now := c.Disk(), Disk{FreeBytes: free, ReserveBytes: cmp.Or(c.options.DiskReserve, max(limits.DiskReserve, c.db.DocumentBytes()/4))}
	now.Full = free < now.ReserveBytes || was.Full && free < now.resumeBytes()
	c.disk.Store(&now)
	switch {
	case now.Full && !was.Full:
		c.options.Log.Warn("the disk is nearly full, so writes are refused", "free", inBytes(free), "reserve", inBytes(now.ReserveBytes), "resumeAt", inBytes(now.resumeBytes()))
	case was.Full && !now.Full:
		c.options.Log.Info("the disk has room again, so writes resume", "free", inBytes(free))
	}
	return nil
}

func inBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// lackOfRoom returns the refusal of a write to a shard that this node leads, or nil.
func (c *Cluster) lackOfRoom(shard int) error {
	node, d := c.options.Self.Node, c.Disk()
	for _, r := range c.peers() {
		// An empty replica takes no entries before its snapshot, which waits for room.
		if said := r.report(); said.up && said.Disk.Full && said.Replicas[shard].Applied > 0 && (!d.Full || r.node < node) {
			node, d = r.node, said.Disk
		}
	}
	if !d.Full {
		return nil
	}
	return api.Errorf(api.DiskFull, "the disk of node %d is nearly full, so nothing was written; it has %s free, and writes resume at %s: enlarge it, lower a retention, or delete a topic or a table",
		node, inBytes(d.FreeBytes), inBytes(d.resumeBytes()))
}

// admitWrites refuses all the commands or none, so that none overtakes another.
func (c *Cluster) admitWrites(s *shard, commands [][]byte) error {
	if refusal := c.lackOfRoom(s.id); refusal != nil && slices.ContainsFunc(commands, command.IsWrite) {
		return refusal
	}
	return nil
}

// admitIndexes refuses a schema that would index existing rows on a full disk.
func (c *Cluster) admitIndexes(now, next *catalog.Catalog) error {
	for _, name := range next.TableNames() {
		wanted, _ := next.Table(name)
		if table, ok := now.Table(name); !ok || len(table.Lacks(wanted)) == 0 {
			continue
		}
		for _, s := range c.shards() {
			if err := c.lackOfRoom(s.id); err != nil {
				return err
			}
		}
	}
	return nil
}
