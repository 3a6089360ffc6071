package client

import (
	"context"
	"math/rand/v2"
	"time"

	"example.com/seqstream/internal/link"
)

// retrier paces the attempts of one call.
type retrier struct {
	client   *Client
	attempts int
	// mismatches counts the latest attempts that disagreed with their node on TLS.
	mismatches int
	giveUpAt   time.Time
}

// again waits for the next attempt, or reports that there will be none.
func (r *retrier) again(ctx context.Context, last *Error) bool {
	// A full disk lasts until someone acts, so the caller hears of it at once.
	if last == nil || !last.Code.passing() || last.Code == ErrDiskFull {
		return false
	}
	// Until some node has answered, a wrong address is likelier than an outage.
	router := &r.client.router
	if last.Code == ErrUnavailable && !router.reached.Load() && r.attempts+1 >= len(router.seeds) {
		return false
	}
	// One node may have a bad certificate. If all have, waiting is no use.
	if link.Advice(last) == "" {
		r.mismatches = 0
	} else if r.mismatches++; r.mismatches >= router.addresses() {
		return false
	}
	return r.pause(ctx, last.retryAfter)
}

// pause waits a little longer each time, and reports whether there is time left.
// Callers that were all asked to wait do not all come back at once.
func (r *retrier) pause(ctx context.Context, asked time.Duration) bool {
	if r.attempts++; r.attempts == 1 {
		r.giveUpAt = time.Now().Add(r.client.retryFor)
	}
	if asked > time.Until(r.giveUpAt) {
		return false
	}
	pause := asked + rand.N(max(asked/2, min(5*time.Millisecond<<min(r.attempts, 10), 250*time.Millisecond)))
	select {
	case <-time.After(pause):
		return time.Now().Before(r.giveUpAt)
	case <-ctx.Done():
	case <-r.client.life.Done():
	}
	return false
}

// later returns what to report after another attempt. Once one attempt may have
// committed, only a real outcome settles the matter.
func later(earlier, latest *Error) *Error {
	switch {
	case earlier == nil || earlier.Code != ErrOutcomeUnknown || latest == nil:
	case latest.Code.passing():
		return earlier
	case latest.Code.denied():
		return stillUnknown(latest)
	}
	return latest
}

// stillUnknown does not wrap the refusal, whose code would say that nothing was written.
func stillUnknown(refusal *Error) *Error {
	return errorf(ErrOutcomeUnknown, "the write may or may not have committed; its last attempt gave %v", refusal)
}

// ended adds the context's error to a failure that it kept from being retried.
func ended(ctx context.Context, err *Error) error {
	if err != nil && err.Code.passing() && ctx.Err() != nil {
		return &Error{Code: err.Code, Message: err.Message, cause: ctx.Err()}
	}
	return err.orNil()
}

// send repeats a request that is safe to repeat.
func send[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	var failure *Error
	for retry := (retrier{client: c}); ; {
		reply, err := attempt[Reply](ctx, c, req)
		if req.removes && failure != nil && failure.Code == ErrOutcomeUnknown && err != nil && err.Code == ErrNotFound {
			return reply, nil
		}
		if failure = later(failure, err); !retry.again(ctx, err) {
			return reply, ended(ctx, failure)
		}
	}
}
