package peer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"example.com/seqstream/broker/internal/certs"
)

const (
	connectTimeout = 2 * time.Second
	// dialTimeout also covers the handshake and the challenge.
	dialTimeout = 5 * time.Second
)

// dial returns a connection that both ends have accepted. Nothing has been asked yet,
// so every failure is ErrNotServed.
func (c *Client) dial(ctx context.Context, to Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotServed, err)
	}
	if c.keeper != nil {
		host, _, _ := net.SplitHostPort(to.Address) // it has just been dialled
		conn = certs.Conn{Conn: tls.Client(conn, c.keeper.Client(host))}
	}
	if err := within(ctx, conn, func() error { return c.challenge(ctx, conn, to) }); err != nil {
		return nil, explain(err)
	}
	return conn, nil
}

// within closes conn unless talk succeeds before ctx ends.
func within(ctx context.Context, conn net.Conn, talk func() error) error {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := talk(); !keep() || err != nil {
		_ = conn.Close()
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// challenge is needed under TLS even with no secret to prove: in TLS 1.3, a client learns
// only from its first read that its certificate was refused.
func (c *Client) challenge(ctx context.Context, conn net.Conn, to Target) error {
	secret := c.secretFor(to)
	secured, isTLS := conn.(certs.Conn)
	if secret == "" && !isTLS {
		return nil
	}
	var state *tls.ConnectionState
	if isTLS {
		if err := secured.HandshakeContext(ctx); err != nil {
			return err
		}
		state = new(secured.ConnectionState())
	}
	req, err := c.request(ctx, to, challengePath, nil)
	if err != nil {
		return err
	}
	nonce := rand.Text()
	req.Header.Set(nonceHeader, nonce)
	answer, err := exchange(conn, req, http.StatusNoContent)
	if err == nil && secret != "" && !hmac.Equal([]byte(answer.Get(proofHeader)), []byte(proof(secret, to.Name, nonce, state))) {
		return fmt.Errorf("%w: what listens at %s claims to be %s, but lacks the cluster's secret", ErrMistrust, to.Address, to.Name)
	}
	return err
}

// exchange makes a request whose answer has no body, and after which the recipient is silent.
func exchange(conn net.Conn, req *http.Request, want int) (http.Header, error) {
	unsent := req.Write(conn) // if so, the recipient may have said why
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		return nil, failure(resp)
	}
	return resp.Header, unsent
}

// explain keeps no cause in the chain, where an api.Error would pass for a call's answer.
func explain(err error) error {
	_, plaintext := errors.AsType[tls.RecordHeaderError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, ErrNotServed):
		return err
	case plaintext:
		return fmt.Errorf("%w: this node speaks TLS to its peers, and that port does not; give every node --peer-ca, or none", ErrMistrust)
	case untrusted:
		return fmt.Errorf("%w: this node refuses that node's certificate: %s", ErrMistrust, err.Error())
	case alert != nil && alert.Op == "remote error":
		return fmt.Errorf("%w: that node refuses this node's certificate, so check its --peer-ca: %s", ErrMistrust, err.Error())
	}
	return fmt.Errorf("%w: %s", ErrNotServed, err.Error())
}
