package raftshard

// What a leader does for a follower that needs a snapshot: it waits until the
// follower has room, pins a checkpoint only while bytes move, and keeps the log
// from that checkpoint on until the follower has read it.

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"example.com/seqstream/store"
)

const (
	// transferGrace is how long a follower may neither read its snapshot nor the
	// log after it, before both are let go.
	transferGrace = time.Minute
	// smallSnapshotBytes fit within any reserve.
	smallSnapshotBytes = 16 << 20
)

// transfers is what truncation needs to know of the snapshots that were sent.
type transfers struct {
	mu sync.Mutex
	// sizing counts those that are pinned, and not yet being sent.
	sizing int
	// active is when a follower last made progress, and bytes the size of its snapshot.
	active time.Time
	bytes  int64
}

func (t *transfers) addSizing(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sizing += n
}

func (t *transfers) progress(bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active, t.bytes = time.Now(), bytes
}

// latest returns the size of the last snapshot, and whether one needs the log.
func (t *transfers) latest() (bytes int64, underWay bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bytes, t.sizing > 0 || time.Since(t.active) < transferGrace
}

// outgoing is a snapshot on its way to a follower.
type outgoing struct {
	pipe      *io.PipeReader
	bytes     int64
	transfers *transfers
	// stalled ends a transfer to a frozen follower, which Raft would give hours.
	stalled *time.Timer
	done    chan struct{}
	closed  error
}

func (t *transfers) start(bytes int64, pinned *store.Snapshot) *outgoing {
	reader, writer := io.Pipe()
	out := &outgoing{pipe: reader, bytes: bytes, transfers: t, done: make(chan struct{})}
	out.stalled = time.AfterFunc(transferGrace, func() { _ = reader.Close() })
	go func() {
		defer close(out.done)
		writer.CloseWithError(pinned.Send(writer))
		// Closing may delete many files, which the last bytes must not wait for.
		out.closed = pinned.Close()
	}()
	return out
}

func (o *outgoing) Read(p []byte) (int, error) {
	o.transfers.progress(o.bytes)
	o.stalled.Reset(transferGrace)
	return o.pipe.Read(p)
}

// Close may be called more than once.
func (o *outgoing) Close() error {
	o.stalled.Stop()
	err := o.pipe.Close()
	<-o.done
	return errors.Join(err, o.closed)
}

var errNoRoom = errors.New("the disk has no room for the snapshot")

// ifItFits sends a snapshot, or waits until the member has room for another try. It
// lets the checkpoint go before any wait, since a pinned one keeps trimmed segments
// and old versions on the disk.
func (t *transport) ifItFits(to Member, bytes int64, snapshot io.Reader, send func() error) error {
	g := t.streams.group
	// Badger's tables are larger than the stream, and are rewritten as they fill.
	needs := bytes + bytes/2
	lacksRoom := func() bool {
		return bytes > smallSnapshotBytes && g.host.options.Room(to.Node) < needs && g.host.options.Network.Reachable(to, t.streams.shard)
	}
	err, refused := errNoRoom, lacksRoom()
	if !refused {
		err = send()
	}
	if pinned, ok := snapshot.(io.Closer); ok {
		_ = pinned.Close() // a failure to read it has come through Read
	}
	if refused {
		g.log.Warn("a peer has no room for a snapshot; free space on it", "peer", to.Node, "needs", needs, "room", g.host.options.Room(to.Node))
	}
	// The shard may shrink meanwhile, so its size is taken again now and then.
	for again := time.After(5 * time.Minute); refused && lacksRoom() && g.raft.State() == raft.Leader; {
		select {
		case <-g.life.Done():
			return err
		case <-again:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
	return err
}
