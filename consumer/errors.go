package consumer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/api"
)

// LostError says that a shard no longer has what follows a position, or never had
// it. Nothing was skipped. It is also a [client.ErrCursorLost].
type LostError struct {
	Shard    int
	Position Position
}

func (e *LostError) Error() string {
	return fmt.Sprintf("shard %d does not have the commits after %d: they have been trimmed, or the position is from another cluster; "+
		`start anew from a snapshot, or accept the gap with "seqstream group reset"`, e.Shard, e.Position.Seq)
}

func (*LostError) Unwrap() error { return client.ErrCursorLost }

// HandlerError says that the handler failed on each attempt. The shard's position
// is still before the commit.
type HandlerError struct {
	Commit Commit
	Err    error
}

func (e *HandlerError) Error() string {
	return fmt.Sprintf("handle commit %d of shard %d: %v", e.Commit.Seq, e.Commit.Shard, e.Err)
}

func (e *HandlerError) Unwrap() error { return e.Err }

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 10 * time.Second
)

// retry calls try until it succeeds, again says no, or ctx ends.
func (r *run) retry(ctx context.Context, what string, again func(attempts int, err error) bool, try func() error) error {
	for attempts, backoff := 1, firstBackoff; ; attempts, backoff = attempts+1, min(2*backoff, longestBackoff) {
		err := try()
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case err == nil || !again(attempts, err):
			return err
		}
		r.Logger.Warn("could not "+what+"; trying again", "attempts", attempts, "error", err)
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// withinAttempts is for the caller's own code.
func (r *run) withinAttempts(attempts int, err error) bool {
	return attempts < r.Attempts && !errors.Is(err, errStalePage)
}

// whilePassing is for the cluster, whose outages a consumer sits out.
func whilePassing(_ int, err error) bool {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return api.Code(refusal.Code).Passing()
	}
	refusal, ok := errors.AsType[*kerr.Error](err)
	return !ok || refusal.Retriable || refusal == kerr.RebalanceInProgress || refusal == kerr.IllegalGeneration || refusal == kerr.UnknownMemberID
}
