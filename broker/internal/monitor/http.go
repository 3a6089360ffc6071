package monitor

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type httpTraffic struct {
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

func newHTTPTraffic(registry prometheus.Registerer) httpTraffic {
	return httpTraffic{
		requests: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seqstream_http_requests_total", Help: "HTTP requests that this node has answered, by route and status code.",
		}, []string{"route", "code"}),
		latency: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "seqstream_http_request_seconds", Help: "Time to answer an HTTP request, including any wait that it asked for.", Buckets: LatencyBuckets,
		}, []string{"route"}),
	}
}

// HTTP measures a handler that routes with an [http.ServeMux].
func (m *Monitor) HTTP(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, reply := time.Now(), &recorder{ResponseWriter: w}
		defer func() { // a handler panics to cut a stream short
			// Only the routes' own patterns become labels, never what a client sent.
			route := "other"
			if strings.HasPrefix(r.Pattern, r.Method+" /") {
				route = r.Pattern
			}
			m.http.requests.WithLabelValues(route, strconv.Itoa(cmp.Or(reply.status, http.StatusOK))).Inc()
			m.http.latency.WithLabelValues(route).Observe(time.Since(began).Seconds())
		}()
		handler.ServeHTTP(reply, r)
	})
}

// recorder notes a reply's status.
type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap is for [http.ResponseController].
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
