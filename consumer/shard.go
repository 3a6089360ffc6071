package consumer

// A shard's position moves only once the handler has returned, and only from one
// commit's end to another's. Whatever is stored is such a position.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

// grace is how long a handler may go on after it is told to stop.
const grace = 30 * time.Second

// shard takes one shard's commits to the handler.
type shard struct {
	*run
	id     int
	reader reader
	// queue holds the commits that have been read and not yet handled.
	queue []Commit
	// gaps waits for a commit that the handler gets.
	gaps []gap
	// tables is for a snapshot, and no older than the position.
	tables map[string]schema.Table
	// lenient is the handler's context.
	lenient context.Context //nolint:containedctx // one timer serves all of the shard's commits
	release func()

	// at is the position, and saved that of the last checkpoint.
	at, saved Position
	savedAt   time.Time
	// stored is the latest that this process may have put into the Store. With
	// doubted, the Store may have a later one.
	stored  Position
	doubted bool
	// cut holds the shards whose checkpoints go with this one's, and itself.
	cut []*shard
}

// follow consumes one shard until ctx ends.
func (r *run) follow(ctx context.Context, id int) error {
	s := r.newShard(ctx, id)
	defer s.close()
	if err := s.load(ctx); err != nil {
		return err
	}
	// The position is stored before anything is read, so that retention spares it.
	if err := s.checkpoint(ctx, whilePassing); err != nil {
		return err
	}
	defer s.lastCheckpoint(ctx)
	err := s.reader.seek(s.at.offset())
	if err == nil {
		err = s.copy(ctx)
	}
	for err == nil {
		if err = s.fill(ctx); err == nil {
			err = s.drain(ctx, math.MaxInt64)
		}
	}
	return err
}

func (r *run) newShard(ctx context.Context, id int) *shard {
	s := &shard{run: r, id: id, reader: reader{run: r, shard: id}}
	lenient, end := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(grace, end) })
	s.cut, s.lenient, s.release = []*shard{s}, lenient, func() {
		unwatch()
		end()
	}
	return s
}

func (s *shard) close() {
	s.reader.close()
	s.release()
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
	if commit.Position.Seq = commit.Seq; s.Topic != "" {
		commit.Position.next = commit.next
	}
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
	if s.gaps = append(s.gaps, commit.gaps...); len(commit.Changes) > 0 || s.at.copying && !commit.Position.copying {
		commit.gaps = s.gaps
		if commit.Previous = s.stored; s.at.copying {
			commit.snapshot = s.at.began + 1
		}
		err := s.retry(ctx, "handle a commit", s.withinAttempts(), func() error {
			return s.tryStoring(s.lenient, commit.Position, func() error { return s.handle(s.lenient, commit) })
		})
		if err != nil && (ctx.Err() != nil || isOwn(err)) {
			return cmp.Or(ctx.Err(), err)
		}
		if err != nil && s.OnFailure != nil && !isDenied(err) {
			err = s.OnFailure(s.lenient, commit, err)
		}
		if err != nil {
			return &HandlerError{commit, err}
		}
		s.gaps = nil
	}
	s.at = commit.Position
	return nil
}
