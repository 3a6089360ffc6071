// Package link holds what a client's connections need on both ports: its TLS settings
// and its credentials. Package consumer and the command get them from a client.Client
// with [Of], which is how they stay out of the public API.
package link

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Link is how to connect to any node of a cluster.
type Link struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// SASL has the Kafka mechanisms, best first. Like authorization, they hold their
	// secret in a closure, where no printer that reflects can find it.
	SASL          []sasl.Mechanism
	authorization func() string
}

// New takes a user with a password, or a token, or neither.
func New(secure *tls.Config, user, password, token string) (Link, error) {
	l := Link{TLS: secure}
	switch {
	case token != "" && (user != "" || password != ""):
		return l, errors.New("give a user with a password, or a token, but not both")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return l, errors.New("the token has a space, a line ending or another character that no token has")
	case strings.ContainsFunc(user, func(r rune) bool { return r == ':' || unicode.IsControl(r) }):
		return l, errors.New("a user's name has no colon or control character; give the password apart from it")
	case user == "" && password != "":
		return l, errors.New("there is a password, but no user")
	case user != "" && password == "":
		return l, errors.New("there is a user, but no password")
	case token != "":
		l.authorization = func() string { return "Bearer " + token }
		l.SASL = []sasl.Mechanism{plain.Auth{User: "token", Pass: token}.AsMechanism()}
	case user != "":
		basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
		l.authorization = func() string { return basic }
		// A cluster that has no users yet offers only PLAIN.
		l.SASL = []sasl.Mechanism{scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), plain.Auth{User: user, Pass: password}.AsMechanism()}
	}
	return l, nil
}

// URL returns that of a node's HTTP address.
func (l Link) URL(address string) string {
	if l.TLS == nil {
		return "http://" + address
	}
	return "https://" + address
}

// Authorize adds the credentials, if there are any.
func (l Link) Authorize(req *http.Request) {
	if l.authorization != nil {
		req.Header.Set("Authorization", l.authorization())
	}
}

// Holder gives a type that embeds it a Link, and no exported method.
type Holder struct{ link Link }

// Hold wraps l.
func Hold(l Link) Holder { return Holder{l} }

func (h *Holder) held() Link { return h.link }

// Of returns the Link of a client.Client.
func Of(client interface{ held() Link }) Link { return client.held() }
