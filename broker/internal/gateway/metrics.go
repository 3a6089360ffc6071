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

	leading, applied, commitSeq    *prometheus.Desc
	held, mayHold, lostIn, overrun *prometheus.Desc
}

func newMetrics(c *atomic.Pointer[cluster.Cluster]) *metrics {
	perShard := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"shard"}, nil)
	}
	perHold := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"group", "topic", "shard"}, nil)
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
		held:      perHold("seqstream_group_held_bytes", "What a change topic keeps past its retention for a group. Each shard's leader reports its own."),
		mayHold:   perHold("seqstream_group_hold_limit_bytes", "The most that it will keep."),
		lostIn:    perHold("seqstream_group_lost_in_seconds", "Time until the group's next record is trimmed, where time alone will do that."),
		overrun:   perHold("seqstream_group_overrun", "1 if records were trimmed that the group had yet to read."),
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
	for _, desc := range []*prometheus.Desc{m.leading, m.applied, m.commitSeq, m.held, m.mayHold, m.lostIn, m.overrun} {
		out <- desc
	}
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
	m.collectHolds(c, out)
}

// collectHolds needs every shard. Without one, the other metrics matter all the more.
func (m *metrics) collectHolds(c *cluster.Cluster, out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	holds, _ := c.Holds(ctx, "", true)
	for _, h := range holds {
		gauge := func(of *prometheus.Desc, value float64) {
			out <- prometheus.MustNewConstMetric(of, prometheus.GaugeValue, value, h.Group, h.Topic, strconv.Itoa(int(h.Partition)))
		}
		gauge(m.held, float64(h.HeldBytes))
		gauge(m.mayHold, float64(h.LimitBytes))
		gauge(m.overrun, map[string]float64{"overrun": 1}[h.State])
		if h.LostInMillis != nil {
			gauge(m.lostIn, float64(*h.LostInMillis)/1000)
		}
	}
}
