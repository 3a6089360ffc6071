package consumer

// A shard's position moves only once the handler has returned, and only from one
// commit's end to another's. Whatever is stored is such a position.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

const (
	checkpointEvery = time.Second
	// grace is how long a handler may go on after it is told to stop.
	grace = 30 * time.Second
	// lastCheckpointTimeout bounds a stop while the cluster is down.
	lastCheckpointTimeout = 5 * time.Second
)

// shard takes one shard's commits to the handler.
type shard struct {
	*run
	id     int
	reader reader
	// queue holds the commits that have been read and not yet handled.
	queue []Commit
	// tables is for a snapshot, and no older than the position.
	tables map[string]schema.Table
	// lenient is the handler's context.
	lenient context.Context //nolint:containedctx // one timer serves all of the shard's commits
	release func()

	at, saved Position
	savedAt   time.Time
	// doubted is the position of a commit whose handler has failed.
	doubted *Position
}

// follow consumes one shard until ctx ends.
func (r *run) follow(ctx context.Context, id int) error {
	s, err := r.open(ctx, id)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	for err = s.copy(ctx); err == nil; {
		if err = s.fill(ctx); err == nil {
			err = s.drain(ctx, math.MaxInt64)
		}
	}
	s.close(ctx)
	return unlessStopped(ctx, err)
}

// open stores the position before anything is read, so that retention spares it.
func (r *run) open(ctx context.Context, id int) (*shard, error) {
	s := &shard{run: r, id: id, reader: reader{run: r, shard: id}}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	if err := s.checkpoint(ctx, whilePassing); err != nil {
		return nil, err
	}
	lenient, end := context.WithCancel(context.WithoutCancel(ctx))
	s.lenient, s.release = lenient, end
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, end) })
	return s, s.reader.seek(int64(s.at.Seq))
}

func (s *shard) load(ctx context.Context) error {
	var found bool
	var err error
	if s.Store != nil {
		err = s.retry(ctx, "load a position", s.withinAttempts, func() (err error) {
			s.at, found, err = s.Store.Load(ctx, s.id)
			return err
		})
	} else if s.Group != "" {
		var positions map[int]Position
		positions, err = s.groupPositions(ctx)
		s.at, found = positions[s.id]
	}
	if err == nil && !found {
		err = s.retry(ctx, "find where to start", whilePassing, func() error { return s.findStart(ctx) })
	}
	if err != nil {
		return fmt.Errorf("load the position of shard %d: %w", s.id, err)
	}
	return nil
}

func (s *shard) findStart(ctx context.Context) error {
	const latest, earliest = -1, -2
	ask := kmsg.NewListOffsetsRequestTopicPartition()
	if ask.Partition, ask.Timestamp = int32(s.id), latest; s.From == Earliest {
		ask.Timestamp = earliest
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: catalog.ChangesTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{ask}}}
	resp, err := req.RequestWith(ctx, s.kafka)
	if err != nil {
		return err
	}
	listed := resp.Topics[0].Partitions[0]
	s.at = Position{Seq: seq.Seq(listed.Offset), copying: s.From == Snapshot}
	return kerr.ErrorForCode(listed.ErrorCode)
}

func (s *shard) close(ctx context.Context) {
	defer s.release()
	s.reader.close()
	if s.at == s.saved {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCheckpointTimeout)
	defer cancel()
	if done, err := s.tookEffect(ctx); done || err != nil { // the store must not go back
		return
	}
	// A process that has lost its membership has nothing to wait for.
	err := s.checkpoint(ctx, func(attempts int, err error) bool {
		return whilePassing(attempts, err) && !errors.Is(err, kerr.UnknownMemberID)
	})
	if err != nil {
		s.Logger.Warn("could not store the last position, so some commits will come again", "shard", s.id, "error", err)
	}
}

// fill waits for commits, or for the next checkpoint to be due.
func (s *shard) fill(ctx context.Context) (err error) {
	if err := s.checkpointIfDue(ctx); err != nil || len(s.queue) > 0 {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, checkpointEvery)
	defer cancel()
	s.queue, err = s.reader.poll(ctx, wait)
	return cmp.Or(s.explain(err), ctx.Err())
}

func (s *shard) explain(err error) error {
	if errors.Is(err, errLost) {
		return &LostError{s.id, s.at}
	}
	return err
}

// drain handles the queue's commits up to and including last.
func (s *shard) drain(ctx context.Context, last seq.Seq) error {
	for len(s.queue) > 0 && s.queue[0].Seq <= last {
		if err := s.handleNext(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) handleNext(ctx context.Context) error {
	commit := s.queue[0]
	commit.Position = s.at
	commit.Position.Seq = commit.Seq
	for i := range commit.Changes {
		commit.Changes[i].Early = !s.at.covers(&commit.Changes[i])
	}
	if err := s.deliver(ctx, commit); err != nil {
		return err
	}
	s.queue[0], s.queue = Commit{}, s.queue[1:]
	return s.checkpointIfDue(ctx)
}

// deliver moves the position past a commit.
func (s *shard) deliver(ctx context.Context, commit Commit) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(commit.Changes) > 0 || s.at.copying && !commit.Position.copying {
		err := s.retry(ctx, "handle a commit", s.withinAttempts, func() error { return s.attempt(commit) })
		if err != nil && (ctx.Err() != nil || errors.Is(err, errStalePage)) {
			return cmp.Or(ctx.Err(), err)
		}
		if err != nil && s.OnFailure != nil {
			err = s.OnFailure(s.lenient, commit, err)
		}
		if err != nil {
			return &HandlerError{commit, err}
		}
	}
	s.at, s.doubted = commit.Position, nil
	return nil
}

func (s *shard) attempt(commit Commit) error {
	if done, err := s.tookEffect(s.lenient); done || err != nil {
		return err
	}
	err := s.handle(s.lenient, commit)
	if err != nil && s.Store != nil && !errors.Is(err, errStalePage) {
		s.doubted = &commit.Position
	}
	return err
}

// tookEffect reports whether a handler that failed has stored its position all the
// same, as when the reply to its transaction was lost.
func (s *shard) tookEffect(ctx context.Context) (bool, error) {
	if s.doubted == nil {
		return false, nil
	}
	stored, _, err := s.Store.Load(ctx, s.id)
	return err == nil && stored == *s.doubted, err
}

// checkpointIfDue leaves a passing failure of the group to the next time.
func (s *shard) checkpointIfDue(ctx context.Context) error {
	if s.at == s.saved || time.Since(s.savedAt) < checkpointEvery {
		return nil
	}
	var passing bool
	err := s.checkpoint(ctx, func(attempts int, err error) bool {
		passing = whilePassing(attempts, err)
		return false
	})
	if passing {
		return nil
	}
	return err
}

// checkpoint goes to the group first, which refuses a process that it has expelled.
func (s *shard) checkpoint(ctx context.Context, again func(int, error) bool) (err error) {
	if s.Group != "" {
		err = s.retry(ctx, "commit a position", again, func() error { return s.commitToGroup(ctx, s.id, s.at) })
	}
	if err == nil && s.Store != nil {
		err = s.retry(ctx, "save a position", s.withinAttempts, func() error { return s.Store.Save(ctx, s.id, s.at) })
	}
	if s.savedAt = time.Now(); err != nil {
		return fmt.Errorf("store the position of shard %d: %w", s.id, err)
	}
	s.saved = s.at
	return nil
}
