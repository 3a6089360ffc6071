package broker

import (
	"cmp"
	"context"
	"io"
	"log/slog"

	"example.com/seqstream/broker/internal/recovery"
	"example.com/seqstream/seq"
)

// Restored describes the cluster that [Restore] has made.
type Restored struct {
	Cluster string          `json:"cluster"`
	Shards  []RestoredShard `json:"shards"`
}

// RestoredShard is a data shard. A cursor above CommitSeq and below ResumesAt is from
// lost history.
type RestoredShard struct {
	ID int `json:"id"`
	// CommitSeq is the last commit before the gap, and every later one is above ResumesAt.
	CommitSeq seq.Seq `json:"commitSeq"`
	ResumesAt seq.Seq `json:"resumesAt"`
}

// Restore makes a backup into a new cluster of one node, which [Start] then runs. Of
// config it uses ID, Logger, and Dir, which must be empty or missing.
//
// No _commitSeq or offset is issued a second time, provided that the clock is right and
// that the cluster which the backup came from has stopped for good.
func Restore(ctx context.Context, backup io.Reader, config Config) (Restored, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return Restored{}, err
	}
	r := recovery.Restore{Dir: config.Dir, Node: cmp.Or(config.ID, 1), Log: config.Logger, Now: config.wallClock}
	if err := r.Run(interruptible{ended: ctx.Err, in: backup}); err != nil {
		return Restored{}, err
	}
	restored := Restored{Cluster: r.Cluster}
	for id, gap := range r.Gaps {
		restored.Shards = append(restored.Shards, RestoredShard{id, gap.From, gap.To})
	}
	return restored, nil
}

// Salvage writes a backup from the data directories of stopped nodes, for a cluster that
// has lost a majority for good. It takes the most that any of them knows of each shard,
// and fails if they lack one.
func Salvage(ctx context.Context, backup io.Writer, dirs []string) error {
	return recovery.Salvage(interruptible{ended: ctx.Err, out: backup}, dirs, slog.Default())
}

// interruptible is a reader or a writer that fails once a context has ended.
type interruptible struct {
	ended func() error
	in    io.Reader
	out   io.Writer
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ended(); err != nil {
		return 0, err
	}
	return i.in.Read(p)
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.ended(); err != nil {
		return 0, err
	}
	return i.out.Write(p)
}
