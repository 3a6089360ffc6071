package client_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

const committed = `{"results":[{"shard":0,"commitSeq":1,"commitTs":"1","ids":["a"]}]}`

func TestSecretsAreNeverPrinted(t *testing.T) {
	const secret = "open-sesame"
	var printed bytes.Buffer
	for _, config := range []client.Config{
		{User: "ann", Password: secret}, {Token: secret},
		{Password: secret}, {User: "ann:" + secret}, {Token: secret + "\n"}, {User: "ann", Token: secret},
		{Servers: []string{"https://ann:" + secret + "@host"}}, {Servers: []string{"ann:" + secret, "more@host"}}, {Servers: []string{"host?token=" + secret}},
	} {
		c, err := client.New(config)
		if fmt.Fprintln(&printed, err); len(config.Servers) > 0 || strings.Contains(config.User, ":") {
			if err == nil {
				t.Errorf("%v was taken", config)
			}
			continue
		}
		for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
			fmt.Fprintf(&printed, verb+verb, c, config)
		}
		slog.New(slog.NewMultiHandler(slog.NewTextHandler(&printed, nil), slog.NewJSONHandler(&printed, nil))).Info("", "client", c, "config", config)
	}
	if got := printed.String(); strings.Contains(got, secret) || strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("ann:"+secret))) {
		t.Error(got)
	}
}

// serve answers every request with a commit, over TLS if there is a certificate.
func serve(t *testing.T, certFile, keyFile string) (address string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, committed) }))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	t.Cleanup(server.Close)
	if certFile == "" {
		server.Start()
	} else {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{testkit.Must(tls.LoadX509KeyPair(certFile, keyFile))(t)}}
		server.StartTLS()
	}
	return server.Listener.Addr().String()
}

func TestDisagreementOnTLSIsNotSentAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	secure := func(edits ...func(*x509.Certificate)) string {
		certFile, keyFile := ca.Issue(edits...)
		return serve(t, certFile, keyFile)
	}
	good, misnamed := secure(), secure(func(c *x509.Certificate) { c.IPAddresses = nil })
	write := func(trust *tls.Config, servers ...string) error {
		c := connect(t, client.Config{Servers: servers, TLS: trust, RetryFor: 2 * testkit.Patience})
		_, err := c.Write(testkit.Context(t), "", notes.Insert("a", nil))
		return err
	}
	for advice, err := range map[string]error{
		"cluster's CA":   write(testkit.NewCA(t).Trust(), good),
		"use a name":     write(ca.Trust(), misnamed),
		"and the clocks": write(ca.Trust(), secure(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })),
		"use https://":   write(nil, good),
		"use http://":    write(ca.Trust(), serve(t, "", "")),
	} {
		if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want the advice %q", err, advice)
		}
	}
	testkit.Check(t, write(ca.Trust(), misnamed, good)) // one bad node does not stop a call
	if _, err := client.New(client.Config{Servers: []string{"https://" + good, "http://" + good}}); err == nil {
		t.Error("a plain server was taken beside a secure one")
	}
}

type answer func() (*http.Response, error)

// script gives each attempt at a write the next of its answers, and then the last again.
type script []answer

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return nil, errors.New("the script has only writes")
	}
	next := (*s)[0]
	if len(*s) > 1 {
		*s = (*s)[1:]
	}
	return next()
}

func reply(status int, retryAfter, body string) answer {
	return func() (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func failing(err error) answer {
	return func() (*http.Response, error) { return nil, err }
}

func TestDenialAfterALostReplyLeavesTheOutcomeUnknown(t *testing.T) {
	mutation := client.Mutation{Ops: []client.Op{notes.Insert("a", nil)}}
	for name, call := range map[string]func(*client.Client) error{
		"Commit":    func(c *client.Client) error { _, err := c.Commit(t.Context(), mutation); return err },
		"CommitAll": func(c *client.Client) error { return c.CommitAll(t.Context(), []client.Mutation{mutation})[0].Err },
		"Mutate": func(c *client.Client) error {
			_, err := c.Mutate(t.Context(), "", func(tx *client.Tx) error { tx.Write(mutation.Ops...); return nil })
			return err
		},
		"DrainNode": func(c *client.Client) error { _, err := c.DrainNode(t.Context(), 1); return err },
	} {
		for code, status := range map[client.Code]int{client.ErrUnauthenticated: http.StatusUnauthorized, client.ErrForbidden: http.StatusForbidden} {
			denial := reply(status, "", fmt.Sprintf(`{"error":{"code":%q,"message":"no"}}`, code))
			if err := call(connect(t, client.Config{Transport: &script{denial}})); !errors.Is(err, code) {
				t.Errorf("%s: got %v, want %v", name, err, code)
			}
			err := call(connect(t, client.Config{Transport: &script{failing(io.ErrUnexpectedEOF), denial}}))
			if !errors.Is(err, client.ErrOutcomeUnknown) || errors.Is(err, code) || !strings.Contains(err.Error(), string(code)) {
				t.Errorf("%s, after a lost reply: got %v", name, err)
			}
		}
	}
}

func TestPausesOfAWrite(t *testing.T) {
	const overloaded = `{"error":{"code":"overloaded","message":"full"}}`
	success, badCertificate := reply(http.StatusOK, "", committed), failing(&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}})
	for name, test := range map[string]struct {
		replies        script
		want           error
		least, longest time.Duration
	}{
		"as asked":                {script{reply(429, "2", overloaded), success}, nil, 2 * time.Second, 3 * time.Second},
		"not asked":               {script{reply(429, "", overloaded), success}, nil, 0, time.Second},
		"asked for past RetryFor": {script{reply(429, "31", overloaded), success}, client.ErrOverloaded, 0, 0},
		"a certificate gone bad":  {script{reply(429, "", overloaded), badCertificate}, client.ErrUnavailable, 0, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, err := connect(t, client.Config{Transport: &test.replies}).Write(t.Context(), "", notes.Insert("a", nil))
			if took := time.Since(began); !errors.Is(err, test.want) || took < test.least || took > test.longest {
				t.Errorf("%s: got %v after %v", name, err, took)
			}
		})
	}
}

func TestAForbiddenMutationFailsNoneThatShareItsRequest(t *testing.T) {
	t.Parallel()
	cluster, ctx := testcluster.Start(t, 1, notesSchema, testcluster.Secured(testkit.NewCA(t), "the admin's own")), testkit.Context(t)
	config := cluster.ClientConfig()
	config.User, config.Password = "bob", "bob's own"
	testkit.Check(t, cluster.Client.CreateUser(ctx, config.User, config.Password, false))
	testkit.Must(cluster.Client.Grant(ctx, client.Grant{User: "bob", Level: "write", Kind: "table", Name: "notes"}))(t)
	results := connect(t, config).CommitAll(ctx, []client.Mutation{{Ops: []client.Op{keyed.Insert("a", nil)}}, {Ops: []client.Op{notes.Insert("a", nil)}}})
	if !errors.Is(results[0].Err, client.ErrForbidden) || results[1].Err != nil {
		t.Errorf("got %+v", results)
	}

	// A node's own answer to plain HTTP must not pass for a refusal of the input.
	config.TLS = nil
	if _, err := connect(t, config).Write(ctx, "", notes.Insert("b", nil)); !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "use https://") {
		t.Errorf("over plain HTTP, got %v", err)
	}
}
