package cluster

// A cluster is founded once. A node without a charter takes one from any peer
// that has it. Only when every founder says that it has none does the lowest
// write one. So an empty directory can join an existing cluster, but can never
// found a second in its place.

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
)

const (
	defaultShards = 4
	helloCall     = "hello"
)

type greeting struct {
	Self    datadir.Node     `json:"self"`
	Charter *datadir.Charter `json:"charter"`
	Peers   []int            `json:"peers"`
}

// strangerName is what a node answers to before its cluster is known.
func strangerName(node int) string { return "node " + strconv.Itoa(node) }

func (o *Options) peerIDs() []int { return slices.Sorted(maps.Keys(o.Peers)) }

// Greet starts to answer nodes that look for their cluster.
func Greet(o Options) {
	peer.Handle(o.Server, strangerName(o.Self.Node), helloCall, func(context.Context, struct{}) (greeting, error) {
		return greeting{o.Self, o.Dir.Charter(), o.peerIDs()}, nil
	})
}

// Form returns the node's charter, waiting for its peers if it has none yet.
func Form(ctx context.Context, o Options) (*datadir.Charter, error) {
	complain := time.NewTimer(2 * time.Second)
	defer complain.Stop()
	for retry := time.Tick(50 * time.Millisecond); o.Dir.Charter() == nil; {
		charter, obstacle := o.canvass(ctx)
		if charter != nil {
			return charter, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-retry:
		case <-complain.C:
			o.Log.Warn("waiting to form the cluster", "reason", obstacle)
			complain.Reset(15 * time.Second)
		}
	}
	return o.Dir.Charter(), nil
}

func (o *Options) canvass(ctx context.Context) (_ *datadir.Charter, obstacle error) {
	founders, ids := []datadir.Node{o.Self}, o.peerIDs()
	for _, id := range ids {
		if id == o.Self.Node {
			continue
		}
		switch answer, err := o.hello(ctx, id); {
		case err != nil:
			obstacle = fmt.Errorf("node %d at %s: %w", id, o.Peers[id], err)
		case answer.Charter != nil:
			return answer.Charter, nil
		case !slices.Equal(answer.Peers, ids):
			obstacle = fmt.Errorf("node %d has the peers %v, and this one has %v", id, answer.Peers, ids)
		default:
			answer.Self.Peer = o.Peers[id]
			founders = append(founders, answer.Self)
		}
	}
	if obstacle != nil {
		return nil, obstacle
	}
	slices.SortFunc(founders, func(a, b datadir.Node) int { return a.Node - b.Node })
	if founders[0].Node != o.Self.Node {
		return nil, fmt.Errorf("node %d has yet to hear from everyone", founders[0].Node)
	}
	return &datadir.Charter{Cluster: rand.Text()[:22], Shards: cmp.Or(o.Shards, defaultShards), Founders: founders}, nil
}

func (o *Options) hello(ctx context.Context, node int) (greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return peer.Call[greeting](ctx, o.Client, peer.Target{Name: strangerName(node), Address: o.Peers[node]}, helloCall, struct{}{})
}

// agreeWith refuses settings that were meant for another cluster.
func (o *Options) agreeWith(charter *datadir.Charter) error {
	var founders []int
	for _, node := range charter.Founders {
		founders = append(founders, node.Node)
	}
	if len(o.Peers) > 0 && !slices.Equal(founders, o.peerIDs()) {
		return fmt.Errorf("the cluster was made with the nodes %v, but the peers given are %v", founders, o.peerIDs())
	}
	if o.Shards != 0 && o.Shards != charter.Shards {
		return fmt.Errorf("the cluster was made with %d shards, and cannot change to %d", charter.Shards, o.Shards)
	}
	return nil
}
