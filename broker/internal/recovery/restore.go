package recovery

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
	"example.com/seqstream/store"
)

// Restore makes a backup into the directory of a new cluster's only node.
type Restore struct {
	Dir  string
	Node int
	Log  *slog.Logger
	Now  func() time.Time

	// Run sets these. Gaps is by data shard.
	Cluster string
	Gaps    []Gap
}

// Gap is the part of a sequence that is lost history. Neither end belongs to it.
type Gap struct{ From, To seq.Seq }

// Run leaves nothing behind if it fails.
func (r *Restore) Run(file io.Reader) error {
	backup := &rationed{in: file}
	in, err := backupfile.NewReader(backup)
	if err != nil {
		return err
	}
	if now := r.Now(); now.Add(limits.ClockSkew).Before(in.TakenAt) {
		return fmt.Errorf("this machine's clock says %s, which is before the backup was taken, at %s; set it right, since new sequence numbers go by it",
			now.UTC().Format(time.RFC3339), in.TakenAt.UTC().Format(time.RFC3339))
	}
	// Peers name the whole id, so no survivor of the lost cluster can talk to this one.
	r.Cluster = topic.Lineage(in.Cluster) + "-" + rand.Text()[:12]
	return datadir.Fill(r.Dir, r.Node, func(dir *datadir.Dir) (*datadir.Charter, error) {
		backup.dir = r.Dir
		if err := backup.checkRoom(); err != nil {
			return nil, err
		}
		n, err := open(dir, r.Log)
		if err != nil {
			return nil, err
		}
		err = r.fill(n, in)
		return &datadir.Charter{Cluster: r.Cluster, Shards: in.Shards, Secret: rand.Text(), Founders: []roster.Node{{Member: dir.Self()}}}, cmp.Or(err, n.close())
	})
}

func (r *Restore) fill(n *node, in *backupfile.Reader) error {
	err := in.Each(func(s backupfile.Shard) error {
		if err := r.fillShard(n, in, s); err != nil {
			return fmt.Errorf("restore %s: %w", roster.GroupName(s.ID), err)
		}
		return nil
	})
	if err == nil {
		err = store.Reconcile(n.shards)
	}
	for i := 0; err == nil && i < len(n.shards); i++ {
		err = n.host.Refound(route.Meta+i, n.dir.Self(), n.shards[i], r.Now())
	}
	return err
}

// fillShard applies doubtful entries after the gap. So none of their writes is lost, and
// none takes a number that the lost nodes may have given to another.
func (r *Restore) fillShard(n *node, in *backupfile.Reader, s backupfile.Shard) error {
	shard, err := n.openShard(s.ID)
	if err != nil {
		return err
	}
	if err := shard.Install(in); err != nil {
		return err
	}
	openGap := sync.OnceValue(func() error {
		from, to, err := shard.OpenGap(r.Now())
		if s.ID != route.Meta {
			r.Gaps = append(r.Gaps, Gap{from, to})
		}
		return err
	})
	for range s.Entries {
		raw, err := in.Entry()
		if err == nil && raw.Doubtful {
			err = openGap()
		}
		if err == nil {
			err = apply(shard, raw)
		}
		if err != nil {
			return err
		}
	}
	return openGap()
}

// rationed fails before the disk of dir is full, which would kill the process: Badger
// writes through memory maps.
type rationed struct {
	in  io.Reader
	dir string
}

func (r *rationed) Read(p []byte) (int, error) {
	if err := r.checkRoom(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}

func (r *rationed) checkRoom() error {
	if r.dir == "" {
		return nil
	}
	free, err := disk.Free(r.dir)
	if err == nil && free < limits.MinDiskReserve {
		err = fmt.Errorf("the disk of %s is too small: it has under %d MiB left", r.dir, limits.MinDiskReserve>>20)
	}
	return err
}

func apply(shard *store.Shard, raw backupfile.Entry) error {
	entry, err := command.DecodeEntry(raw.Data)
	if err == nil {
		_, err = shard.Apply(store.Entry{Index: raw.Index, Term: raw.Term, Entry: entry})
	}
	return err
}
