package cluster

// A backup is the cluster at one instant. Each data shard's leader pins its state and
// applies nothing more, so it acknowledges nothing. Once all have, the metadata group's
// leader does the same: last, since the other shards follow what its followers apply.
// Then all go on, and each shows that it has led throughout. So no offset is ahead of
// its log or of what its consumer wrote, and no shard is ahead in a change of schema.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/route"
)

// cutAttempts is how many failovers or stalls a backup sits out before it begins.
const cutAttempts = 5

// Backup is pinned on the shards' leaders until it is closed.
type Backup struct {
	manifest backupfile.Manifest
	// sources starts with the metadata group.
	sources []*source
}

// source is a backup's connection to a shard's leader.
type source struct {
	net.Conn
	frames  *backupfile.Decoder
	header  backupfile.Shard
	unwatch func() bool
}

// Backup pins every shard. Its connections end with ctx.
func (c *Cluster) Backup(ctx context.Context) (_ *Backup, err error) {
	for range cutAttempts {
		b := &Backup{sources: make([]*source, c.Shards()-route.Meta)}
		if err = c.cut(ctx, b.sources); err == nil {
			b.manifest = backupfile.Manifest{Cluster: c.ID(), Shards: c.Shards(), Format: c.roster().Format, TakenAt: c.Now().UTC()}
			return b, nil
		}
		if b.Close(); api.Is(err, api.Unavailable) || ctx.Err() != nil { // it has waited for a leader already
			return nil, err
		}
	}
	return nil, api.Errorf(api.Unavailable, "the shards could not be pinned at one instant: %v", err)
}

func (c *Cluster) cut(ctx context.Context, sources []*source) error {
	var dials errgroup.Group
	for i := range sources {
		dials.Go(func() (err error) {
			sources[i], err = c.dialSource(ctx, route.Meta+i)
			return err
		})
	}
	err := dials.Wait()
	for _, phase := range []struct {
		sources []*source
		step    backupStep
	}{{sources[:1], awaitTurn}, {sources[1:], freeze}, {sources[:1], freeze}, {sources, thaw}} {
		if err != nil {
			break
		}
		var steps errgroup.Group
		for _, s := range phase.sources {
			steps.Go(func() error { return s.take(phase.step, io.Discard) })
		}
		err = steps.Wait()
	}
	return err
}

func (c *Cluster) dialSource(ctx context.Context, shard int) (*source, error) {
	leader, err := leaderCall.onLeader(ctx, c, shard, struct{}{})
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if leader == c.options.Self.Node {
		var served net.Conn
		conn, served = net.Pipe()
		go c.acceptBackup(served, shard)
	} else if conn, err = c.options.Client.Dial(ctx, c.target(leader), backupStream(shard)); err != nil {
		return nil, errors.Join(peer.ErrNotServed, err)
	}
	return &source{conn, backupfile.NewDecoder(conn), backupfile.Shard{ID: shard, Node: leader}, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// take has the leader take a step, and passes on the snapshot if that sends it.
func (s *source) take(step backupStep, snapshot io.Writer) error {
	err := s.SetDeadline(time.Now().Add(backupfile.Patience))
	if err == nil {
		_, err = s.Write([]byte{byte(step)})
	}
	for kind := backupfile.Kind(0); err == nil && kind != backupfile.KindEnd; {
		var payload []byte
		switch kind, payload, err = s.frames.Next(); {
		case err != nil:
		case kind == backupfile.KindShard:
			err = json.Unmarshal(payload, &s.header)
		case kind == backupfile.KindSnapshot:
			if _, err = snapshot.Write(payload); err == nil {
				err = s.SetDeadline(time.Now().Add(backupfile.Patience))
			}
		}
	}
	if errors.Is(err, backupfile.ErrCutShort) {
		err = errors.New("the connection was lost")
	}
	if err != nil {
		return fmt.Errorf("copy %s from node %d: %w", roster.GroupName(s.header.ID), s.header.Node, err)
	}
	return nil
}

// Send writes the backup's file. If it fails, the file says why.
func (b *Backup) Send(out io.Writer) error {
	w, err := backupfile.NewWriter(out, b.manifest)
	for i := 0; err == nil && i < len(b.sources); i++ {
		s, step := b.sources[i], send
		if !slices.ContainsFunc(b.sources[i+1:], func(later *source) bool { return later.header.Node == s.header.Node }) {
			step = sendAndVerify
		}
		if err = w.Shard(s.header); err == nil {
			err = s.take(step, w)
		}
	}
	if err != nil {
		w.Fail(err)
		return err
	}
	return w.End()
}

// Close lets the leaders go of what they have pinned.
func (b *Backup) Close() {
	for _, s := range b.sources {
		if s != nil {
			s.unwatch()
			_ = s.Close()
		}
	}
}
