package testcluster

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/testkit"
)

// Send makes one HTTP request, with no retry. The address may start with USER:PASSWORD@.
func Send(tb testing.TB, method, address, path, body string) (status int, reply string) {
	tb.Helper()
	req := testkit.Must(http.NewRequestWithContext(testkit.Context(tb), method, "http://"+address+path, strings.NewReader(body)))(tb)
	if password, given := req.URL.User.Password(); given {
		req.SetBasicAuth(req.URL.User.Username(), password)
	}
	req.Close = true // a kept connection could be to a node that has since restarted
	resp := testkit.Must(http.DefaultTransport.RoundTrip(req))(tb)
	defer resp.Body.Close()
	return resp.StatusCode, string(testkit.Must(io.ReadAll(resp.Body))(tb))
}

// Replicas returns a node's own account of its replicas, with their digests.
func Replicas(tb testing.TB, address string) []api.Replica {
	tb.Helper()
	var held api.Replicas
	_, reply := Send(tb, http.MethodGet, address, "/v1/replicas?digests=true", "")
	testkit.Check(tb, json.Unmarshal([]byte(reply), &held))
	return held.Replicas
}

// Agree waits until each group has three replicas among the nodes, or one on
// each, and they hold the same documents, outcomes and topics.
func Agree(tb testing.TB, addresses []string) {
	tb.Helper()
	testkit.Eventually(tb, func() error {
		groups := make(map[int][]api.Replica)
		for _, address := range addresses {
			for _, replica := range Replicas(tb, address) {
				groups[replica.Shard] = append(groups[replica.Shard], replica)
			}
		}
		for shard, replicas := range groups {
			for _, replica := range replicas {
				if replica.Digest == "" || replica.Digest != replicas[0].Digest || len(replicas) < min(3, len(addresses)) {
					return fmt.Errorf("the replicas of shard %d differ: %+v", shard, replicas)
				}
			}
		}
		if len(groups) == 0 {
			return fmt.Errorf("%v hold no replicas", addresses)
		}
		return nil
	})
}
