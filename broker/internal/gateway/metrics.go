package gateway

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/broker/internal/monitor"
	"example.com/seqstream/internal/api"
)

// metrics counts mutations, whose results a status code does not show.
type metrics struct {
	registry  *prometheus.Registry
	monitor   *monitor.Monitor
	mutations *prometheus.CounterVec
	latency   prometheus.Histogram
}

func newMetrics(opened *atomic.Pointer[cluster.Cluster]) *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		registry: registry,
		monitor:  monitor.New(registry, opened.Load),
		mutations: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seqstream_mutations_total", Help: "Mutations that clients sent to this node, by result: committed, replayed or an error code.",
		}, []string{"result"}),
		latency: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "seqstream_mutation_request_seconds", Help: "Time to answer a mutation or a batch.", Buckets: monitor.LatencyBuckets,
		}),
	}
	// A rate misses the first failures of a series that did not start at zero.
	for _, result := range []api.Code{"committed", api.Overloaded, api.Unavailable, api.OutcomeUnknown, api.Internal} {
		m.mutations.WithLabelValues(string(result))
	}
	return m
}

// Monitor returns what measures the rest of the node for GET /metrics.
func (g *Gateway) Monitor() *monitor.Monitor { return g.metrics.monitor }

func (r *request) scrape(w http.ResponseWriter) error {
	const scrapeBytes = 512 << 10
	if err := r.reserve(scrapeBytes); err != nil {
		return err
	}
	promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r.Request)
	return nil
}

func (m *metrics) committed(results []api.Result, took time.Duration) {
	m.latency.Observe(took.Seconds())
	for _, result := range results {
		label := "committed"
		if result.Error != nil {
			label = string(result.Error.Code)
		} else if result.Replayed {
			label = "replayed"
		}
		m.mutations.WithLabelValues(label).Inc()
	}
}
