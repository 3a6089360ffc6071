package gateway

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/internal/api"
)

type metrics struct {
	cluster   *atomic.Pointer[cluster.Cluster]
	mutations *prometheus.CounterVec
	latency   prometheus.Histogram

	leading, applied, commitSeq *prometheus.Desc
}

func newMetrics(c *atomic.Pointer[cluster.Cluster]) *metrics {
	perShard := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"shard"}, nil)
	}
	return &metrics{
		cluster: c,
		mutations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "seqstream_mutations_total", Help: "Mutations that clients sent to this node, by result: committed, replayed or an error code.",
		}, []string{"result"}),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "seqstream_mutation_request_seconds", Help: "Time to answer a mutation or a batch.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
		leading:   perShard("seqstream_shard_leading", "1 if this node leads the shard. Shard -1 is the metadata group."),
		applied:   perShard("seqstream_shard_applied_index", "The last Raft entry that this replica has applied."),
		commitSeq: perShard("seqstream_shard_commit_seq", "The last _commitSeq that this replica has applied."),
	}
}

func (m *metrics) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.mutations, m.latency, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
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

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.leading
	out <- m.applied
	out <- m.commitSeq
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	c := m.cluster.Load()
	if c == nil {
		return
	}
	held, _ := c.Replicas(context.Background(), false) // only digests can fail
	for _, replica := range held.Replicas {
		gauge := func(of *prometheus.Desc, value float64) {
			out <- prometheus.MustNewConstMetric(of, prometheus.GaugeValue, value, strconv.Itoa(replica.Shard))
		}
		gauge(m.leading, map[bool]float64{true: 1}[replica.Leading])
		gauge(m.applied, float64(replica.Applied))
		gauge(m.commitSeq, float64(replica.CommitSeq))
	}
}
