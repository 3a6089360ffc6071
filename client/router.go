package client

// Routing only saves a hop: any node takes any request. So the client never
// waits for it, and refreshes what it knows in the background.

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/schema"
)

const (
	anyShard = route.Meta - 1

	refreshEvery = 5 * time.Second
	// refreshSoon applies after a failure, and while a shard has no leader.
	refreshSoon = 250 * time.Millisecond
	avoidFor    = 5 * time.Second
	// suspectAfter is when a silent node makes the client ask the others about it.
	suspectAfter = time.Second
)

// node is somewhere to send a request.
type node struct {
	url string
	// cluster guards an address that the client learnt. Behind a NAT, it may
	// belong to someone else.
	cluster string
}

type router struct {
	seeds []string
	// reached says that some node has answered.
	reached atomic.Bool

	mu         sync.Mutex
	nodes      []node
	leaders    []node // by shard
	tables     map[string]schema.Table
	failedAt   map[string]time.Time
	refreshAt  time.Time
	refreshing bool
}

// pick returns the shard's leader or, failing that, the first node that has not
// failed lately, or the one that failed longest ago.
func (c *Client) pick(shard int) node {
	r := &c.router
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if !r.refreshing && r.reached.Load() && now.After(r.refreshAt) {
		r.refreshing = true
		go c.refresh()
	}
	usable := func(n node) bool { return n.url != "" && now.Sub(r.failedAt[n.url]) > avoidFor }
	if shard >= 0 && shard < len(r.leaders) && usable(r.leaders[shard]) {
		return r.leaders[shard]
	}
	var all []node
	for _, seed := range r.seeds {
		all = append(all, node{url: seed})
	}
	all = append(all, r.nodes...)
	if at := slices.IndexFunc(all, usable); at >= 0 {
		return all[at]
	}
	return slices.MinFunc(all, func(a, b node) int { return r.failedAt[a.url].Compare(r.failedAt[b.url]) })
}

// addresses counts those that pick goes round.
func (r *router) addresses() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.seeds) + len(r.nodes)
}

func (r *router) avoid(n node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failedAt == nil {
		r.failedAt = make(map[string]time.Time)
	}
	r.failedAt[n.url] = time.Now()
	if soon := time.Now().Add(refreshSoon); r.refreshAt.After(soon) {
		r.refreshAt = soon
	}
}

// cancelIfDown ends a request to a node that another node has lost touch with. A
// frozen process or a dead host would leave it waiting out its whole timeout.
func (c *Client) cancelIfDown(ctx context.Context, cancel func(), silent node) {
	c.router.mu.Lock()
	others := slices.DeleteFunc(slices.Clone(c.router.nodes), func(n node) bool { return n.url == silent.url })
	c.router.mu.Unlock()
	for turn := 0; len(others) > 0 && ctx.Err() == nil; turn++ {
		round, end := context.WithTimeout(ctx, suspectAfter)
		var cluster api.Cluster
		_, body, err := c.exchange(round, others[turn%len(others)], request{method: http.MethodGet, path: "/v1/cluster"})
		if err == nil && json.Unmarshal(body, &cluster) == nil && slices.ContainsFunc(cluster.Nodes, func(n api.Node) bool {
			// A node that is itself cut off sees no leaders, and is no witness.
			return !n.Up && strings.HasSuffix(silent.url, "://"+n.HTTP) && slices.ContainsFunc(cluster.Shards, func(s api.Shard) bool { return s.Leader != 0 })
		}) {
			cancel()
		}
		<-round.Done()
		end()
	}
}

func (c *Client) refresh() {
	r, next := &c.router, refreshSoon
	if cluster, err := attempt[api.Cluster](c.life, c, request{method: http.MethodGet, path: "/v1/cluster", shard: anyShard}); err == nil {
		if r.learnCluster(cluster) {
			next = refreshEvery
		}
		if current, err := attempt[api.Schema](c.life, c, request{method: http.MethodGet, path: "/v1/schema", shard: anyShard}); err == nil {
			r.learnSchema(current.Schema)
		}
	} else if err.Code.denied() {
		next = refreshEvery
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refreshing, r.refreshAt = false, time.Now().Add(next)
}

func (r *router) learnCluster(cluster api.Cluster) (everyShardIsLed bool) {
	scheme, _, _ := strings.Cut(r.seeds[0], "://")
	byID := make(map[int]node)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodes, r.leaders = nil, nil
	for _, n := range cluster.Nodes {
		byID[n.ID] = node{scheme + "://" + n.HTTP, cluster.ID}
		r.nodes = append(r.nodes, byID[n.ID])
	}
	for _, shard := range cluster.Shards {
		r.leaders = append(r.leaders, byID[shard.Leader])
	}
	return !slices.Contains(r.leaders, node{})
}

func (r *router) learnSchema(s schema.Schema) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tables = s.Tables
}

// mayBeUnique reports whether the table has a unique index, or is not known yet.
func (r *router) mayBeUnique(table string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, known := r.tables[table]
	return !known || slices.ContainsFunc(slices.Collect(maps.Values(t.Indexes)), func(x schema.Index) bool { return x.Unique })
}

// shardOf guesses the shard of a row, or returns anyShard.
func (r *router) shardOf(table, shardKey, id, doc string) int {
	r.mu.Lock()
	shards := len(r.leaders)
	t, known := r.tables[table]
	r.mu.Unlock()
	finder := route.NewFinder(shardKey)
	if shards == 0 || shardKey == "" && (!known || finder.Add(t, id, doc) != nil) {
		return anyShard
	}
	if scope := finder.Scope(); scope.Placement != route.Sharded || scope.Key != "" {
		return scope.Shard(shards)
	}
	return anyShard
}
