package broker

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/browser"
)

// withoutWebPages checks the origin always, since a browser remembers passwords. It checks
// the host only while nothing else stops a page that has rebound its name: that page knows
// no password, and its name is in no certificate.
func (n *Node) withoutWebPages(allowed []string, next http.Handler) http.Handler {
	names := append([]string{n.http.given, n.http.advertised}, allowed...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := browser.CheckOrigin(r)
		if err == nil && n.http.keeper == nil {
			if foreign := browser.CheckHost(r, names); foreign != nil && !n.needsLogin() {
				err = fmt.Errorf("%w; add a user, or give the name to --allow-host", foreign)
			}
		}
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_ = json.MarshalWrite(w, api.Failure{Error: api.Errorf(api.Forbidden, "%v", err)}) // the client has gone
	})
}

// needsLogin never turns false again, since the last admin cannot be removed.
func (n *Node) needsLogin() bool {
	select {
	case <-n.joined:
		return !n.cluster.Guard().IsOpen()
	default:
		return n.options.Exposed
	}
}
