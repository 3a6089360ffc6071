package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/seqstream/internal/route"
)

// sample is the cluster over one interval.
type sample struct {
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	// Healthy says that every node is ready, and every shard has a leader and its replicas.
	Healthy bool `json:"healthy"`
	traffic
	Nodes []nodeSample `json:"nodes"`
	// Shards starts with the metadata group, as shard -1.
	Shards []shardSample `json:"shards"`
	// Groups has the largest lag first.
	Groups []groupSample `json:"groups"`
}

// traffic is what clients asked of one node, or of all.
type traffic struct {
	Mutations float64 `json:"mutationsPerSecond"`
	// Failures counts the mutations that were neither committed nor replayed.
	Failures float64 `json:"failuresPerSecond"`
	// P50 and P99 are of requests that mutate, and nil if there were none.
	P50       *float64 `json:"p50Ms"`
	P99       *float64 `json:"p99Ms"`
	Requests  float64  `json:"httpRequestsPerSecond"`
	Produced  float64  `json:"producedRecordsPerSecond"`
	KafkaSent float64  `json:"kafkaSentBytesPerSecond"`
}

type nodeSample struct {
	ID int `json:"id"`
	// Error says why there are no figures.
	Error string `json:"error,omitzero"`
	Ready bool   `json:"ready"`
	// Leads counts data shards.
	Leads int `json:"leads"`
	traffic
	Connections int64 `json:"kafkaConnections"`
	DataBytes   int64 `json:"dataBytes"`
	MemoryBytes int64 `json:"memoryBytes"`
}

type shardSample struct {
	ID int `json:"id"`
	// Leader is 0 while no node that answers leads it.
	Leader    int `json:"leader"`
	Replicas  int `json:"replicas"`
	Available int `json:"availableReplicas"`
	// CommitSeq grows by one for each record of seqstream.changes.
	CommitSeq   int64   `json:"commitSeq"`
	Changes     float64 `json:"changesPerSecond"`
	FollowerLag int64   `json:"followerLagEntries"`
}

func (s shardSample) isWell() bool { return s.Leader != 0 && s.Available >= s.Replicas }

type groupSample struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	Lag   int64  `json:"lag"`
}

// answer is a node's metrics, or why there are none.
type answer struct {
	node int
	scrape
	err error
}

// sampler turns each round of answers into a sample.
type sampler struct {
	// last keeps a node's latest scrape while it does not answer.
	last     map[int]scrape
	previous sample
}

func (m *sampler) next(at time.Time, answers []answer) sample {
	s := sample{Time: at, Cluster: m.previous.Cluster}
	var all []interval
	last := make(map[int]scrape)
	for _, a := range answers {
		if last[a.node] = m.last[a.node]; a.err != nil {
			s.Nodes = append(s.Nodes, nodeSample{ID: a.node, Error: a.err.Error()})
			continue
		}
		i := between(m.last[a.node], a.scrape)
		last[a.node], all = a.scrape, append(all, i)
		s.Nodes = append(s.Nodes, nodeSample{
			ID: a.node, Ready: a.sum("seqstream_ready") == 1, traffic: trafficOf(i),
			Leads:       int(a.sumExcept("seqstream_shard_leading", "shard", strconv.Itoa(route.Meta))),
			Connections: int64(a.sum("seqstream_kafka_connections")),
			DataBytes:   int64(a.sum("seqstream_data_bytes")), MemoryBytes: int64(a.sum("process_resident_memory_bytes")),
		})
		for labels := range a.each("seqstream_node_info") {
			s.Cluster = labels["cluster_id"]
		}
	}
	s.traffic, s.Shards, s.Groups = trafficOf(all...), m.shards(at, answers), groupLags(answers)
	s.Healthy = len(s.Shards) > 0 && !slices.ContainsFunc(s.Nodes, func(n nodeSample) bool { return !n.Ready }) &&
		!slices.ContainsFunc(s.Shards, func(s shardSample) bool { return !s.isWell() })
	m.last, m.previous = last, s
	return s
}

func trafficOf(intervals ...interval) (t traffic) {
	latency := make(histogram)
	for _, i := range intervals {
		t.Mutations += i.rate("seqstream_mutations_total", "")
		t.Failures += i.rate("seqstream_mutations_total", "result", "committed", "replayed")
		t.Requests += i.rate("seqstream_http_requests_total", "route", "GET /metrics", "GET /v1/cluster", "GET /healthz", "GET /readyz")
		t.Produced += i.rate("seqstream_kafka_produced_records_total", "")
		t.KafkaSent += i.rate("seqstream_kafka_sent_bytes_total", "")
		latency.add(i, "seqstream_mutation_request_seconds")
	}
	t.P50, t.P99 = latency.millis(0.5), latency.millis(0.99)
	return t
}

func (m *sampler) shards(at time.Time, answers []answer) (all []shardSample) {
	byID := make(map[int]*shardSample)
	note := func(name string, into func(s *shardSample, node int, value int64)) {
		for _, a := range answers {
			for labels, value := range a.each(name) {
				id, _ := strconv.Atoi(labels["shard"])
				byID[id] = cmp.Or(byID[id], &shardSample{ID: id})
				into(byID[id], a.node, int64(value))
			}
		}
	}
	note("seqstream_shard_leading", func(s *shardSample, node int, leads int64) { s.Leader = max(s.Leader, node*int(leads)) })
	note("seqstream_shard_replicas", func(s *shardSample, _ int, n int64) { s.Replicas = max(s.Replicas, int(n)) })
	note("seqstream_shard_replicas_available", func(s *shardSample, _ int, n int64) { s.Available = max(s.Available, int(n)) })
	note("seqstream_shard_commit_seq", func(s *shardSample, _ int, seq int64) { s.CommitSeq = max(s.CommitSeq, seq) })
	note("seqstream_shard_follower_lag_entries", func(s *shardSample, _ int, n int64) { s.FollowerLag = max(s.FollowerLag, n) })
	for _, before := range m.previous.Shards {
		if s := byID[before.ID]; s != nil && before.Leader != 0 { // or it may have been a stale replica's
			s.Changes = perSecond(float64(s.CommitSeq-before.CommitSeq), at.Sub(m.previous.Time))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, *byID[id])
	}
	return all
}

func groupLags(answers []answer) (all []groupSample) {
	lags := make(map[[2]string]int64) // several nodes report a group that has no coordinator
	for _, a := range answers {
		for labels, lag := range a.each("seqstream_group_lag_records") {
			name := [2]string{labels["group"], labels["topic"]}
			lags[name] = max(lags[name], int64(lag))
		}
	}
	for name, lag := range lags {
		all = append(all, groupSample{name[0], name[1], lag})
	}
	slices.SortFunc(all, func(a, b groupSample) int {
		return cmp.Or(cmp.Compare(b.Lag, a.Lag), strings.Compare(a.Group, b.Group), strings.Compare(a.Topic, b.Topic))
	})
	return all
}
