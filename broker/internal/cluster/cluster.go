// Package cluster is a node's part in its cluster: it runs the node's replicas,
// keeps track of the other nodes, and takes each request to its shard's leader.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/group"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/store"
)

// replicasPerShard is how many nodes hold a data shard, if there are as many.
const replicasPerShard = 3

// Options are all required.
type Options struct {
	Dir  *datadir.Dir
	Self datadir.Node
	// Peers gives the peer address of each founder. It may be empty for a single
	// node, or to use the addresses in the charter.
	Peers map[int]string
	// Shards is 0 to accept whatever the cluster has.
	Shards int

	Server *peer.Server
	Client *peer.Client
	Log    *slog.Logger
	// OnFailure hears that the node cannot go on.
	OnFailure func(error)

	ElectionTimeout   time.Duration
	IdempotencyWindow time.Duration
	WallClock         func() time.Time
}

// Cluster is a running member.
type Cluster struct {
	options Options
	charter *datadir.Charter
	db      *store.DB
	host    *raftshard.Host
	// shards starts with the metadata group.
	shards []*shard
	peers  map[int]*remote

	directory   atomic.Pointer[topic.Directory]
	groups      *group.Coordinator
	clockIsWild atomic.Bool
	// editing is held to change the ordinary topics.
	editing sync.Mutex
	// changing is held to drive a schema change.
	changing chan struct{}

	life    context.Context //nolint:containedctx // the node's lifetime, not a request's
	end     context.CancelFunc
	workers sync.WaitGroup
	// serving is held, shared, by each call that uses a replica.
	serving sync.RWMutex
}

// shard is what the node knows of one group.
type shard struct {
	id int
	// founders holds the nodes that should have a replica, as they first were.
	founders []raftshard.Member
	// store and group are nil if this node is not among them.
	store *store.Shard
	group *raftshard.Group

	mu    sync.Mutex
	reign *reign
	// readyAt is the entry that the replica must apply to count as caught up.
	readyAt uint64
}

// Start opens the node's replicas as a member of the chartered cluster.
func Start(options Options, charter *datadir.Charter) (*Cluster, error) {
	if err := options.agreeWith(charter); err != nil {
		return nil, err
	}
	c := &Cluster{options: options, charter: charter, peers: remotesOf(options, charter), changing: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancel(context.Background())
	c.directory.Store(topic.NewDirectory(charter.Cluster, charter.Shards, catalog.Empty(), new(topic.Registry)))
	if err := c.open(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.startGroups()
	c.handleCalls()
	for _, r := range c.peers {
		c.every(c.pollEvery(), func(ctx context.Context) { c.poll(ctx, r) })
	}
	c.every(c.pollEvery(), c.observe)
	c.every(c.pollEvery(), c.replaceLostReplicas)
	c.every(c.pollEvery(), c.followTopics)
	c.every(time.Second, c.cleanTopics)
	c.every(time.Second, c.releaseExpired)
	c.every(options.ElectionTimeout, c.resumeSchemaChange)
	c.every(min(options.IdempotencyWindow, 10*time.Second), c.sweep)
	return c, nil
}

func (c *Cluster) open() (err error) {
	o := &c.options
	if c.db, err = store.Open(o.Dir.StorePath(), store.Options{Log: o.Log, OnFailure: o.OnFailure}); err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	c.host, err = raftshard.OpenHost(o.Dir.RaftPath(), raftshard.Options{
		Self: o.Self.Member, Network: network{c}, Log: o.Log, OnFailure: o.OnFailure, ElectionTimeout: o.ElectionTimeout, Now: c.Now,
	})
	if err != nil {
		return fmt.Errorf("open the Raft log: %w", err)
	}
	if o.Dir.Charter() == nil {
		if err := o.Dir.SetCharter(c.charter); err != nil {
			return err
		}
	}
	for id := route.Meta; id < c.charter.Shards; id++ {
		s := &shard{id: id, founders: place(c.charter, id), reign: newReign(0, 0)}
		c.shards = append(c.shards, s)
		if !slices.Contains(s.nodes(), o.Self.Node) {
			continue
		}
		if s.store, err = c.db.OpenShard(id); err != nil {
			return err
		}
		s.reign.term = s.store.Status().Position.Term
		if s.group, err = c.host.Start(id, s.store, s.founders); err != nil {
			return err
		}
		o.Server.HandleStream(c.memberName(o.Self.Member), strconv.Itoa(id), s.group.Accept)
	}
	return nil
}

// place staggers the data shards over the nodes. Every node has the metadata.
func place(charter *datadir.Charter, shard int) []raftshard.Member {
	nodes := charter.Founders
	members := make([]raftshard.Member, len(nodes))
	for i := range members {
		members[i] = nodes[(max(shard, 0)+i)%len(nodes)].Member
	}
	if shard == route.Meta {
		return members
	}
	return members[:min(len(members), replicasPerShard)]
}

func (s *shard) nodes() []int {
	nodes := make([]int, len(s.founders))
	for i, m := range s.founders {
		nodes[i] = m.Node
	}
	return nodes
}

func (s *shard) String() string {
	if s.id == route.Meta {
		return "the metadata group"
	}
	return "shard " + strconv.Itoa(s.id)
}

func (c *Cluster) shard(id int) *shard { return c.shards[id-route.Meta] }

// ID returns the cluster's random identity.
func (c *Cluster) ID() string { return c.charter.Cluster }

// Shards returns the number of data shards.
func (c *Cluster) Shards() int { return c.charter.Shards }

// every runs work at once and then periodically, until the node closes.
func (c *Cluster) every(period time.Duration, work func(context.Context)) {
	c.workers.Go(func() {
		for tick := time.Tick(period); c.life.Err() == nil; {
			work(c.life)
			select {
			case <-tick:
			case <-c.life.Done():
			}
		}
	})
}

// Close stops the replicas. Calls in flight fail.
func (c *Cluster) Close() (err error) {
	c.end()
	for _, s := range c.shards {
		if s.group != nil {
			err = errors.Join(err, s.group.Close())
		}
	}
	c.workers.Wait()
	c.serving.Lock()
	defer c.serving.Unlock()
	for _, s := range c.shards {
		if s.store != nil {
			err = errors.Join(err, s.store.Close())
		}
	}
	if c.host != nil {
		err = errors.Join(err, c.host.Close())
	}
	if c.db != nil {
		err = errors.Join(err, c.db.Close())
	}
	return err
}
