package client_test

import (
	"errors"
	"net/http"
	"testing"

	"example.com/seqstream/broker"
	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// losesRemovals loses the reply to each DELETE that succeeds.
type losesRemovals struct{}

func (losesRemovals) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil && req.Method == http.MethodDelete && resp.StatusCode == http.StatusOK {
		return nil, errors.Join(errors.New("the reply was lost"), resp.Body.Close())
	}
	return resp, err
}

func TestRemovalsSucceedThoughTheirRepliesAreLost(t *testing.T) {
	t.Parallel()
	const password = "open-sesame"
	cluster, ctx := testcluster.Start(t, 1, notesSchema, func(c *broker.Config) { c.AdminPassword = password }), testkit.Context(t)
	c := connect(t, client.Config{Servers: cluster.HTTP, User: "admin", Password: password, Transport: losesRemovals{}})
	testkit.Check(t, c.CreateUser(ctx, "bob", password, false))
	id, _, err := c.CreateToken(ctx, "bob")
	testkit.Check(t, err)
	testkit.Check(t, c.RevokeToken(ctx, "bob", id))
	testkit.Check(t, c.DeleteUser(ctx, "bob"))
	if err := c.DeleteUser(ctx, "bob"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("with no reply lost, a missing user gave %v", err)
	}
}
