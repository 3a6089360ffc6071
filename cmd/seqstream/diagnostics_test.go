package main

import (
	"log/slog"
	"net/http"
	"testing"

	"example.com/seqstream/internal/testkit"
)

func TestProfilesAreKeptFromWebPages(t *testing.T) {
	d := diagnostics{pprof: testkit.Address(t)}
	testkit.Check(t, d.profiled(t.Context(), testkit.Logger(t), false, func(*slog.Logger) error {
		for _, c := range []struct {
			host, site, page string
			want             int
		}{
			{"localhost", "none", "heap", http.StatusOK},
			{"localhost", "cross-site", "heap", http.StatusForbidden},
			{"page.test", "", "heap", http.StatusForbidden},
			{"localhost", "", "cmdline", http.StatusNotFound},
		} {
			req := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.pprof+"/debug/pprof/"+c.page, nil))(t)
			req.Host, req.Header["Sec-Fetch-Site"] = c.host, []string{c.site}
			resp := testkit.Must(http.DefaultTransport.RoundTrip(req))(t)
			if testkit.Check(t, resp.Body.Close()); resp.StatusCode != c.want {
				t.Errorf("%+v got %s", c, resp.Status)
			}
		}
		return nil
	}))
}
