package peer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
)

// Client reaches other nodes.
type Client struct {
	dialer net.Dialer
	calls  *http.Transport
}

// NewClient returns a client that ignores any proxy in the environment.
func NewClient() *Client {
	c := &Client{dialer: net.Dialer{Timeout: 2 * time.Second}}
	c.calls = &http.Transport{DialContext: c.dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true}
	return c
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotServed, err)
	}
	return conn, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.calls.CloseIdleConnections() }

func (t Target) request(ctx context.Context, path string, body []byte) (*http.Request, error) {
	if t.Address == "" {
		return nil, fmt.Errorf("%w: %s has no known address", ErrNotServed, t.Name)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+t.Address+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotServed, err)
	}
	req.Header.Set(recipientHeader, t.Name)
	return req, nil
}

// Call returns the recipient's result, or its api.Error. After any other error
// but [ErrNotServed], the call may or may not have run.
func Call[Res, Req any](ctx context.Context, c *Client, to Target, call string, in Req) (res Res, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return res, err
	}
	req, err := to.request(ctx, callPath+call, body)
	if err != nil {
		return res, err
	}
	resp, err := c.calls.RoundTrip(req)
	if err != nil {
		return res, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return res, failure(resp)
	}
	err = json.UnmarshalRead(resp.Body, &res)
	return res, err
}

func failure(resp *http.Response) error {
	text, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if resp.StatusCode == http.StatusMisdirectedRequest {
		return fmt.Errorf("%w: %s", ErrNotServed, bytes.TrimSpace(text))
	}
	if known := new(api.Error); err == nil && json.Unmarshal(text, known) == nil && known.Code != "" {
		return known
	}
	return fmt.Errorf("the answer was %q; is that a seqstream peer port?", resp.Status)
}

// Dial opens a stream.
func (c *Client) Dial(ctx context.Context, to Target, stream string) (net.Conn, error) {
	req, err := to.request(ctx, streamPath+stream, nil)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := upgrade(conn, req); !keep() || err != nil {
		_ = conn.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return conn, nil
}

func upgrade(conn net.Conn, req *http.Request) error {
	if err := req.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return failure(resp)
	}
	return nil
}
