package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
)

// attemptTimeout is longer than a node waits for an election.
const attemptTimeout = 10 * time.Second

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// request is one HTTP call.
type request struct {
	method, path string
	body         []byte
	// shard is the one whose leader should get the request, or anyShard.
	shard int
	// writes says that a lost reply leaves the outcome unknown.
	writes bool
	// lasts is how long the node may take beyond attemptTimeout.
	lasts time.Duration
}

// attempt sends req once.
func attempt[Reply any](ctx context.Context, c *Client, req request) (reply Reply, _ *Error) {
	if err := errors.Join(ctx.Err(), c.life.Err()); err != nil {
		return reply, errorf(ErrUnavailable, "the call was given up before it was sent: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, attemptTimeout+req.lasts)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	node := c.pick(req.shard)
	defer time.AfterFunc(suspectAfter, func() { c.cancelIfDown(limited, cancel, node) }).Stop()
	status, body, err := c.exchange(limited, node, req)
	var failure api.Failure
	switch {
	case err != nil:
	case status == http.StatusOK && json.Unmarshal(body, &reply) == nil:
		c.router.reached.Store(true)
		return reply, nil
	case json.Unmarshal(body, &failure) != nil || failure.Error == nil:
		err = errors.New("the reply was " + http.StatusText(status) + ", and not from seqstream's HTTP port")
	case status == http.StatusMisdirectedRequest:
		c.router.avoid(node)
		return reply, fromWire(failure.Error)
	default:
		if c.router.reached.Store(true); failure.Error.Code == api.Unavailable {
			c.router.avoid(node) // it may be the one that is cut off
		}
		return reply, fromWire(failure.Error)
	}
	if ctx.Err() == nil {
		c.router.avoid(node)
	}
	if dial, ok := errors.AsType[*net.OpError](err); req.writes && (!ok || dial.Op != "dial") {
		return reply, errorf(ErrOutcomeUnknown, "the write may or may not have committed, since %s gave no answer: %w", node.url, err)
	}
	return reply, errorf(ErrUnavailable, "cannot reach seqstream at %s: %w", node.url, err)
}

func (c *Client) roundTrip(ctx context.Context, to node, req request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, req.method, to.url+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	if req.body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	if to.cluster != "" {
		out.Header.Set(api.ClusterHeader, to.cluster)
	}
	return c.transport.RoundTrip(out)
}

func (c *Client) exchange(ctx context.Context, to node, req request) (status int, body []byte, err error) {
	resp, err := c.roundTrip(ctx, to, req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// retrier paces the attempts of one call.
type retrier struct {
	client   *Client
	attempts int
	giveUpAt time.Time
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
	return r.pause(ctx)
}

// pause waits a little longer each time, and reports whether there is time left.
func (r *retrier) pause(ctx context.Context) bool {
	if r.attempts++; r.attempts == 1 {
		r.giveUpAt = time.Now().Add(r.client.retryFor)
	}
	pause := rand.N(min(5*time.Millisecond<<min(r.attempts, 10), 250*time.Millisecond))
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
	if earlier != nil && earlier.Code == ErrOutcomeUnknown && latest != nil && latest.Code.passing() {
		return earlier
	}
	return latest
}

// ended adds the context's error to a failure that it kept from being retried.
func ended(ctx context.Context, err *Error) error {
	if err != nil && err.Code.passing() && ctx.Err() != nil {
		return &Error{err.Code, err.Message, ctx.Err()}
	}
	return err.orNil()
}

// send repeats a request that is safe to repeat.
func send[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	var failure *Error
	for retry := (retrier{client: c}); ; {
		reply, err := attempt[Reply](ctx, c, req)
		if failure = later(failure, err); !retry.again(ctx, err) {
			return reply, ended(ctx, failure)
		}
	}
}
