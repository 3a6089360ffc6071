package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Config describes a Client. The zero value suits a node on this machine.
type Config struct {
	// Servers lists the HTTP addresses of one or more nodes, as URLs or as
	// HOST:PORT. The client learns the rest. The default is 127.0.0.1:9080.
	Servers []string
	// RetryFor is how long a call goes on trying after a failure that may pass,
	// unless its context ends first. The default is 30 seconds. It must be less
	// than the cluster's idempotency window.
	RetryFor time.Duration
	// Transport, if set, carries the requests.
	Transport http.RoundTripper
}

// Client is a connection to a cluster.
type Client struct {
	retryFor  time.Duration
	transport http.RoundTripper
	router    router
	sessions  sessions
	lanes     sync.Map // shard number to *lane

	// life ends on Close.
	life context.Context //nolint:containedctx // shared requests outlive any one caller
	end  context.CancelFunc
}

// New returns a client. It connects when it is first used.
func New(config Config) (*Client, error) {
	c := &Client{retryFor: cmp.Or(config.RetryFor, 30*time.Second), transport: config.Transport}
	if len(config.Servers) == 0 {
		config.Servers = []string{"127.0.0.1:9080"}
	}
	for _, server := range config.Servers {
		base, err := baseURL(server)
		if err != nil {
			return nil, err
		}
		c.router.seeds = append(c.router.seeds, base)
	}
	c.life, c.end = context.WithCancel(context.Background())
	if c.transport == nil {
		own := newTransport()
		context.AfterFunc(c.life, own.CloseIdleConnections)
		c.transport = own
	}
	return c, nil
}

func baseURL(server string) (string, error) {
	full := strings.TrimSpace(server)
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
		return "", fmt.Errorf("the server address %q is not like http://HOST:PORT", server)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// Close ends the calls in flight and releases the connections.
func (c *Client) Close() { c.end() }
