package client

// Calls are coalesced without a timer. A shard's lane has a request in flight, and
// whatever queues meanwhile rides in the next one. Shards have lanes of their
// own, so that an election on one holds up no other.

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"sync"

	"example.com/seqstream/internal/api"
)

const (
	// A second request goes out only for a backlog: small ones cost more than
	// their overlap saves.
	laneRequests = 2
	laneBacklog  = 64
	// A request takes no more mutations once it has this many, or these bytes.
	requestMutations = 1000
	requestBytes     = 1 << 20
)

// outcome is the result of one attempt at a mutation.
type outcome struct {
	commit *api.Commit
	err    *Error
}

type ticket struct {
	body []byte
	done chan outcome
}

type lane struct {
	client *Client
	shard  int

	mu      sync.Mutex
	waiting []*ticket
	senders int
}

func (c *Client) lane(shard int) *lane {
	l, ok := c.lanes.Load(shard)
	if !ok {
		l, _ = c.lanes.LoadOrStore(shard, &lane{client: c, shard: shard})
	}
	return l.(*lane) //nolint:forcetypeassert // the map holds nothing else
}

// submit makes one attempt at a mutation.
func (l *lane) submit(ctx context.Context, body []byte) outcome {
	if ctx.Err() == nil {
		t := l.enqueue(body)
		select {
		case result := <-t.done:
			return result
		case <-ctx.Done():
		}
		if !l.withdraw(t) {
			return outcome{err: errorf(ErrOutcomeUnknown, "the write may or may not have committed, since the call was given up: %w", ctx.Err())}
		}
	}
	return outcome{err: errorf(ErrUnavailable, "the call was given up before it was sent: %w", ctx.Err())}
}

func (l *lane) enqueue(body []byte) *ticket {
	t := &ticket{body, make(chan outcome, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, t); l.senders == 0 || l.senders < laneRequests && len(l.waiting) >= laneBacklog {
		l.senders++
		go l.drain()
	}
	return t
}

func (l *lane) withdraw(t *ticket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.waiting, t)
	if at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	}
	return at >= 0
}

func (l *lane) drain() {
	for tickets := l.take(); len(tickets) > 0; tickets = l.take() {
		bodies := make([][]byte, len(tickets))
		for i, t := range tickets {
			bodies[i] = t.body
		}
		for i, result := range l.client.post(l.client.life, l.shard, bodies) {
			tickets[i].done <- result
		}
	}
}

// take returns one request's worth, or retires the sender.
func (l *lane) take() []*ticket {
	runtime.Gosched() // lets the callers that were just answered join in
	l.mu.Lock()
	defer l.mu.Unlock()
	n := fitting(l.waiting, func(t *ticket) int { return len(t.body) })
	if n == 0 {
		l.senders--
	}
	taken := slices.Clone(l.waiting[:n])
	l.waiting = slices.Delete(l.waiting, 0, n)
	return taken
}

// fitting returns how many of the first items go into one request.
func fitting[T any](items []T, size func(T) int) (n int) {
	for bytes := 0; n < min(len(items), requestMutations); n++ {
		if bytes += size(items[n]); bytes > requestBytes && n > 0 {
			break
		}
	}
	return n
}

// post makes one attempt at each of the mutations, in one request.
func (c *Client) post(ctx context.Context, shard int, mutations [][]byte) []outcome {
	size := 32
	for _, m := range mutations {
		size += len(m) + 1
	}
	body := append(make([]byte, 0, size), `{"mutations":[`...)
	for _, m := range mutations {
		body = append(append(body, m...), ',')
	}
	body = append(body[:len(body)-1], "]}"...)
	reply, err := attempt[api.BatchReply](ctx, c, request{method: http.MethodPost, path: "/v1/mutations/batch", body: body, shard: shard, writes: true})
	outcomes := make([]outcome, len(mutations))
	for i := range outcomes {
		switch {
		case err != nil:
			outcomes[i].err = err
		case len(reply.Results) != len(mutations) || reply.Results[i] == (api.Result{}):
			outcomes[i].err = errorf(ErrOutcomeUnknown, "the reply has no result for the mutation")
		default:
			outcomes[i] = outcome{reply.Results[i].Commit, fromWire(reply.Results[i].Error)}
		}
	}
	return outcomes
}
