package raftshard

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"example.com/seqstream/store"
)

// The two snapshots that Raft can ask for.
const (
	// checkpointID is the last checkpoint, with its bytes made on demand.
	checkpointID = "checkpoint"
	// installedID is what a sink has just installed. Nothing is left to read.
	installedID = "installed"
)

const paceBytes = 32 << 20

// snapshots is a raft.SnapshotStore that stores nothing. A checkpoint records
// its index, term and configuration, so the last one is the snapshot.
type snapshots struct {
	shard     *store.Shard
	entries   raft.LogStore
	log       *slog.Logger
	transfers transfers
	// room is what this node's disk has above its reserve.
	room func() int64
	// hangUp is called once a transfer has brought nothing for stallAfter. Raft
	// reads it with no deadline, and casts no vote meanwhile.
	stallAfter time.Duration
	hangUp     func()
	stalls     atomic.Int32
}

func metaOf(id string, at store.Position) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: id, Index: at.Index, Term: at.Term,
		Configuration: raft.DecodeConfiguration(at.Membership), ConfigurationIndex: at.MembershipIndex,
	}
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	at := s.shard.Durable()
	if at.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(checkpointID, at)}, nil
}

// Open labels a transfer with the checkpoint that it pins, which may be newer
// than the one that List gave.
func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == installedID {
		return metaOf(id, s.shard.Durable()), io.NopCloser(strings.NewReader("")), nil
	}
	s.transfers.addSizing(1)
	defer s.transfers.addSizing(-1)
	pinned, err := s.shard.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	meta := metaOf(id, pinned.Position())
	if meta.Size, err = pinned.Size(); err != nil {
		return nil, nil, errors.Join(err, pinned.Close())
	}
	return meta, s.transfers.start(meta.Size, pinned), nil
}

// patience grows with what would be lost. It also doubles with each stall, or a
// sender that always pauses at one place, such as a long run of deleted keys, would
// never get through.
func (s *snapshots) patience(received int) time.Duration {
	return min(s.stallAfter<<min(s.stalls.Load(), 5)+time.Duration(received>>25)*time.Second, max(s.stallAfter, transferGrace))
}

func (s *snapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return &sink{snapshots: s, stalled: time.AfterFunc(s.patience(0), func() {
		s.stalls.Add(1)
		s.hangUp()
	})}, nil
}

// sink installs the bytes written to it. Raft also makes one for each local
// snapshot, and that one gets none.
type sink struct {
	snapshots *snapshots
	stalled   *time.Timer
	pipe      *io.PipeWriter
	result    chan error
	bytes     int
}

func (*sink) ID() string { return installedID }

func (s *sink) Write(p []byte) (int, error) {
	s.stalled.Stop() // a slow disk here is not the sender's fault
	defer s.stalled.Reset(s.snapshots.patience(s.bytes))
	if s.bytes%paceBytes+len(p) >= paceBytes {
		s.snapshots.shard.Pace()
	}
	// The sender saw room, but other snapshots may have come at the same time.
	if s.bytes += len(p); s.pipe != nil && s.bytes > smallSnapshotBytes && s.snapshots.room() < 0 {
		s.snapshots.hangUp() // or Raft would read all the rest
		return 0, cmp.Or(s.finish(errNoRoom), errNoRoom)
	}
	if s.pipe == nil {
		var reader *io.PipeReader
		reader, s.pipe = io.Pipe()
		s.result = make(chan error, 1)
		go func() {
			err := s.snapshots.shard.Install(reader)
			reader.CloseWithError(err)
			s.result <- err
		}()
	}
	return s.pipe.Write(p)
}

// Close returns with the snapshot durable, as Raft is about to assume.
func (s *sink) Close() error {
	if s.stalled.Stop(); s.pipe == nil {
		return nil
	}
	if err := s.finish(nil); err != nil {
		return err
	}
	s.snapshots.stalls.Store(0)
	at := s.snapshots.shard.Durable()
	s.snapshots.log.Info("installed a snapshot", "index", at.Index)
	return alignLog(s.snapshots.entries, at)
}

func (s *sink) Cancel() error {
	if s.stalled.Stop(); s.pipe != nil {
		_ = s.finish(errors.New("the transfer was cut short"))
	}
	return nil
}

func (s *sink) finish(cause error) error {
	s.pipe.CloseWithError(cause)
	s.pipe = nil
	err := <-s.result
	if err != nil {
		s.snapshots.log.Warn("did not install a snapshot", "error", err)
	}
	return err
}
