package kafkaproto

// SaslHandshake, versions 0 and 1; SaslAuthenticate, 0 to 2. After a handshake of
// version 0, the mechanism's messages travel as bare frames. A login has no lifetime, and
// the connection is closed at the first request after it has lapsed.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
)

// session is who a connection's client is. It has one try to log in.
type session struct {
	login access.Login
	// exchange is set while one is under way.
	exchange    *access.Exchange
	begun, bare bool
}

var errNoLogin = errors.New("the client has not logged in")

func (c *conn) mustLogIn() bool { return !c.login.Rights().IsValid() }

// admit lets a client that must log in do nothing else.
func (c *conn) admit(ctx context.Context, key kmsg.Key) error {
	if key == kmsg.ApiVersions {
		return nil
	}
	// A refusal by an old policy would be fatal to a client, and a closed connection is not.
	if err := c.cluster.AwaitAccess(ctx); err != nil {
		return err
	}
	switch {
	case key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate || !c.mustLogIn():
		return nil
	case !c.begun:
		c.cluster.Guard().Warn("", c.socket.RemoteAddr().String(), "it sent "+key.Name()+" without SASL")
	}
	return errNoLogin
}

func (c *conn) saslHandshake(_ context.Context, req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) error {
	guard := c.cluster.Guard()
	if resp.SupportedMechanisms = guard.Mechanisms(); c.begun {
		resp.ErrorCode = kerr.IllegalSaslState.Code
	} else if c.exchange = guard.Begin(req.Mechanism); c.exchange == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
	} else {
		c.begun, c.bare = true, req.Version == 0
	}
	return nil
}

func (c *conn) saslAuthenticate(ctx context.Context, req *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) (err error) {
	if c.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("SaslHandshake comes first, and a connection logs in once")
		return nil
	}
	if resp.SASLAuthBytes, err = c.step(ctx, req.SASLAuthBytes); api.Is(err, api.Unauthenticated) {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, &api.AsError(err).Message
		return nil
	}
	return err
}

// answerBare has no way to refuse but to hang up.
func (c *conn) answerBare(ctx context.Context, message []byte) error {
	answer, err := c.step(ctx, message)
	if err == nil {
		_, err = c.socket.Write(kbin.AppendBytes(nil, answer))
	}
	return err
}

func (c *conn) step(ctx context.Context, message []byte) ([]byte, error) {
	exchange := c.exchange
	answer, login, err := exchange.Step(ctx, string(message))
	if login != nil || err != nil {
		c.exchange, c.bare = nil, false
	}
	if login != nil {
		c.login, c.client.User = *login, login.User
	} else if api.Is(err, api.Unauthenticated) {
		c.cluster.Guard().Warn(exchange.User, c.socket.RemoteAddr().String(), api.AsError(err).Message)
	}
	return []byte(answer), err
}
