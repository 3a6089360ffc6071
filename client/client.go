package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/seqstream/internal/link"
)

// Config describes a Client. The zero value suits a node on this machine.
type Config struct {
	// Servers lists the HTTP addresses of one or more nodes, as URLs or as
	// HOST:PORT. The client learns the rest. The default is 127.0.0.1:9080.
	Servers []string
	// User and Password, or else Token, say who is calling. A cluster that has no
	// users ignores them.
	User     string
	Password string `json:"-"`
	Token    string `json:"-"`
	// TLS, if set, secures every connection, those of package consumer included. A
	// server that starts with https:// does that too, with the system's CAs.
	TLS *tls.Config `json:"-"`
	// RetryFor is how long a call goes on trying after a failure that may pass,
	// unless its context ends first. The default is 30 seconds. It must be less
	// than the cluster's idempotency window.
	RetryFor time.Duration
	// Transport, if set, carries the requests, with TLS settings of its own.
	Transport http.RoundTripper
}

// Format leaves out the secrets, whatever the verb.
func (c Config) Format(to fmt.State, _ rune) {
	fmt.Fprintf(to, "{Servers:%v User:%s TLS:%t RetryFor:%v}", c.Servers, c.User, c.TLS != nil, c.RetryFor)
}

// linked keeps the embedded field unexported.
type linked = link.Holder

// Client is a connection to a cluster.
type Client struct {
	linked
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
	if len(config.Servers) == 0 {
		config.Servers = []string{"127.0.0.1:9080"}
	}
	if config.TLS == nil && slices.ContainsFunc(config.Servers, func(s string) bool { return schemeOf(s) == "https" }) {
		config.TLS = new(tls.Config)
	}
	l, err := link.New(config.TLS.Clone(), config.User, config.Password, config.Token)
	if err != nil {
		return nil, err
	}
	c := &Client{linked: link.Hold(l), retryFor: cmp.Or(config.RetryFor, 30*time.Second), transport: config.Transport}
	if c.router.seeds, err = baseURLs(l, config.Servers); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	if c.transport == nil {
		own := newTransport(l.TLS)
		context.AfterFunc(c.life, own.CloseIdleConnections)
		c.transport = own
	}
	return c, nil
}

func schemeOf(server string) string {
	if scheme, _, found := strings.Cut(strings.TrimSpace(server), "://"); found {
		return strings.ToLower(scheme)
	}
	return ""
}

func baseURLs(l link.Link, servers []string) (bases []string, _ error) {
	// This comes before any is quoted: a list may have been split inside a password.
	if strings.ContainsAny(strings.Join(servers, ""), "@?") {
		return nil, errors.New("a server address has an @ or a ?; give credentials apart from it")
	}
	for _, server := range servers {
		full := strings.TrimSpace(server)
		if schemeOf(full) == "" {
			full = l.URL(full)
		}
		switch u, err := url.Parse(full); {
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return nil, fmt.Errorf("the server address %q is not like http://HOST:PORT", server)
		case u.Scheme == "http" && l.TLS != nil:
			return nil, fmt.Errorf("the server address %q is plain HTTP, though TLS is asked for; use https://", server)
		default:
			bases = append(bases, strings.TrimRight(u.String(), "/"))
		}
	}
	return bases, nil
}

// Close ends the calls in flight and releases the connections.
func (c *Client) Close() { c.end() }
