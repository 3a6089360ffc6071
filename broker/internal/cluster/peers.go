package cluster

// Each node polls the others. That tells it their addresses, whether they are
// up, their clocks, and who leads the shards that it has no replica of. It is only
// ever a hint: Raft decides who may serve.

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/seq"
)

const reportCall = "report"

// report is what a node says of itself.
type report struct {
	Self     datadir.Node          `json:"self"`
	Replicas map[int]replicaReport `json:"replicas"`
	// Nanos is its wall clock, and clock the last such reading.
	Nanos int64 `json:"nanos"`
	clock reading
	// up is false once the node has stopped answering.
	up bool
}

type replicaReport struct {
	Term      uint64        `json:"term"`
	Applied   uint64        `json:"applied"`
	CommitSeq seq.Seq       `json:"commitSeq"`
	Watermark seq.Timestamp `json:"watermark"`
	Leading   bool          `json:"leading"`
	// Attempt is the latest schema change, with how far the replica has come in it.
	Attempt uint64 `json:"attempt"`
	Checked int64  `json:"checked"`
	Decided bool   `json:"decided"`
	// Members is set by a leader.
	Members []raftshard.Replica `json:"members,omitzero"`
}

// remote is another node.
type remote struct {
	node    int
	address string

	mu sync.Mutex
	// last is never changed in place.
	last *report
	// askedAt is when the poll behind last began.
	askedAt time.Time
}

func remotesOf(o Options, charter *datadir.Charter) map[int]*remote {
	remotes := make(map[int]*remote)
	for _, node := range charter.Founders {
		if node.Node != o.Self.Node {
			remotes[node.Node] = &remote{node: node.Node, address: cmp.Or(o.Peers[node.Node], node.Peer), last: &report{Self: node}}
		}
	}
	return remotes
}

func (r *remote) report() *report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// nodeName is what a node answers to in any life of its directory.
func (c *Cluster) nodeName(node int) string {
	return fmt.Sprintf("node %d of cluster %s", node, c.ID())
}

func (c *Cluster) memberName(m raftshard.Member) string {
	return fmt.Sprintf("member %s of cluster %s", m, c.ID())
}

func (c *Cluster) target(node int) peer.Target {
	return peer.Target{Name: c.nodeName(node), Address: c.peers[node].address}
}

func (c *Cluster) pollEvery() time.Duration { return c.options.ElectionTimeout / 2 }

func (c *Cluster) ownReport() *report {
	own := &report{Self: c.options.Self, Replicas: make(map[int]replicaReport), Nanos: c.options.WallClock().UnixNano(), up: true}
	for _, s := range c.shards {
		if s.group != nil {
			own.Replicas[s.id] = s.report()
		}
	}
	return own
}

func (s *shard) report() replicaReport {
	status := s.store.Status()
	r := replicaReport{Applied: status.Position.Index, CommitSeq: status.CommitSeq, Watermark: status.Watermark}
	r.Attempt, r.Checked, r.Decided = status.Change.Attempt, status.Change.Checked, status.Change.Decided
	if r.Term, r.Leading = s.group.Leading(); r.Leading {
		r.Members = s.group.Replicas()
	}
	return r
}

func (c *Cluster) poll(ctx context.Context, r *remote) {
	askedAt := time.Now()
	limited, cancel := context.WithTimeout(ctx, 4*c.options.ElectionTimeout)
	defer cancel()
	answer, err := peer.Call[report](limited, c.options.Client, c.target(r.node), reportCall, struct{}{})
	if err != nil && ctx.Err() == nil {
		c.abandon(r.node)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil || askedAt.Before(r.askedAt) {
		return
	}
	switch answer.up = err == nil; {
	case answer.up && !r.last.up:
		c.options.Log.Info("peer is up", "peer", r.node)
	case !answer.up && r.last.up:
		c.options.Log.Warn("peer is down", "peer", r.node, "error", err)
	}
	if answer.clock = (reading{answer.Nanos, askedAt, time.Now()}); !answer.up {
		answer = report{Self: r.last.Self, Replicas: r.last.Replicas, clock: r.last.clock}
	}
	r.last, r.askedAt = &answer, askedAt
}

// isUp reports whether the node answered its last poll.
func (c *Cluster) isUp(node int) bool {
	r := c.peers[node]
	return r == nil || r.report().up
}

// network carries Raft's traffic.
type network struct{ c *Cluster }

func (n network) Dial(ctx context.Context, to raftshard.Member, shard int) (net.Conn, error) {
	r := n.c.peers[to.Node]
	if r == nil {
		return nil, fmt.Errorf("member %s has no address", to)
	}
	return n.c.options.Client.Dial(ctx, peer.Target{Name: n.c.memberName(to), Address: r.address}, strconv.Itoa(shard))
}

func (n network) Reachable(m raftshard.Member) bool {
	r := n.c.peers[m.Node]
	if r == nil {
		return false
	}
	last := r.report()
	return last.up && last.Self.Member == m
}
