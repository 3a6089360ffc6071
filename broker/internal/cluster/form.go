package cluster

// A cluster is founded once. A node without a charter takes one from any peer
// that has it. Only when every founder says that it has none does the lowest
// write one. So an empty directory can join an existing cluster, but can never
// found a second in its place. One that is told of no peers first listens for any.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
)

const (
	defaultShards = 4
	helloCall     = "hello"
)

type caller struct {
	Ticket string `json:"ticket"`
}

type greeting struct {
	Self    roster.Node      `json:"self"`
	Charter *datadir.Charter `json:"charter"`
	Peers   []int            `json:"peers"`
	Stub    string           `json:"stub"`
}

// strangerName is what a node answers to before its cluster is known.
func strangerName(node int) string { return "node " + strconv.Itoa(node) }

func stranger(name, address string) peer.Target {
	return peer.Target{Name: name, Address: address, Stranger: true}
}

func (o *Options) peerIDs() []int { return slices.Sorted(maps.Keys(o.Peers)) }

// Greet starts to answer nodes that look for their cluster. It comes before the
// server does.
func Greet(o *Options) {
	o.sought = make(chan string, 1)
	o.Server.Open = []string{strangerName(o.Self.Node), anyMember}
	o.Server.Misdirected = func(recipient string) {
		if cluster, ok := strings.CutPrefix(recipient, nodeNameIn("", o.Self.Node)); ok {
			select {
			case o.sought <- cluster:
			default:
			}
		}
	}
	peer.Handle(o.Server, strangerName(o.Self.Node), helloCall, func(_ context.Context, from caller) (greeting, error) {
		return greeting{o.Self, o.charterFor(from.Ticket), o.peerIDs(), stubOf(o.Dir.Identity().Ticket)}, nil
	})
}

// Admission is a node's right to run as a member.
type Admission struct {
	Charter *datadir.Charter `json:"charter"`
	// Roster is nil for a founder, and for a node that is a member already.
	Roster *roster.Roster `json:"roster"`
}

// Form waits until the node has founded a cluster, or has been admitted to one.
func Form(ctx context.Context, o Options, adminPassword string) (Admission, error) {
	admission, err := o.form(ctx, adminPassword)
	if err == nil {
		o.Server.SetSecret(admission.Charter.Secret)
		o.Client.SetSecret(admission.Charter.Secret)
	}
	return admission, err
}

func (o *Options) form(ctx context.Context, password string) (Admission, error) {
	if o.Dir.IsMember() {
		return Admission{Charter: o.Dir.Charter()}, o.checkJoined(ctx)
	}
	complain := time.NewTimer(2 * time.Second)
	defer complain.Stop()
	for retry := time.Tick(50 * time.Millisecond); ; {
		admission, obstacle := o.seek(ctx, password)
		if refusal, ok := errors.AsType[*api.Error](obstacle); ok && !refusal.Code.Passing() {
			return admission, errors.New(refusal.Message)
		}
		if obstacle == nil {
			return admission, nil
		}
		select {
		case <-ctx.Done():
			return admission, ctx.Err()
		case <-retry:
		case <-complain.C:
			o.Log.Warn("waiting for the cluster", "reason", obstacle)
			complain.Reset(15 * time.Second)
		}
	}
}

func (o *Options) seek(ctx context.Context, password string) (Admission, error) {
	if len(o.Join) > 0 || o.Dir.Charter() != nil {
		return o.join(ctx, password)
	}
	if len(o.Peers) == 0 {
		select {
		case cluster := <-o.sought:
			return Admission{}, api.Errorf(api.Exists, "cluster %.40s expects its node %d at this address, so this empty directory founds no other; "+
				"add --join with the peer address of one of its nodes", cluster, o.Self.Node)
		case <-time.After(o.ListenFor):
		case <-ctx.Done():
			return Admission{}, ctx.Err()
		}
	}
	charter, err := o.canvass(ctx)
	if err == nil && !slices.ContainsFunc(charter.Founders, func(n roster.Node) bool { return n.Member == o.Self.Member }) {
		return o.join(ctx, password)
	}
	return Admission{Charter: charter}, err
}

func (o *Options) canvass(ctx context.Context) (_ *datadir.Charter, obstacle error) {
	founders, ids := []roster.Node{o.Self}, o.peerIDs()
	stubs := []string{stubOf(o.Dir.Identity().Ticket)}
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
			founders, stubs = append(founders, answer.Self), append(stubs, answer.Stub)
		}
	}
	if obstacle != nil {
		return nil, obstacle
	}
	slices.SortFunc(founders, func(a, b roster.Node) int { return a.Node - b.Node })
	if founders[0].Node != o.Self.Node {
		return nil, fmt.Errorf("node %d has yet to hear from everyone", founders[0].Node)
	}
	return &datadir.Charter{Cluster: rand.Text()[:22], Shards: cmp.Or(o.Shards, defaultShards), Founders: founders, Secret: rand.Text(), Stubs: stubs}, nil
}

func (o *Options) hello(ctx context.Context, node int) (greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return peer.Call[greeting](ctx, o.Client, stranger(strangerName(node), o.Peers[node]), helloCall, caller{o.Dir.Identity().Ticket})
}

func wrongShards(has, wanted int) error {
	return fmt.Errorf("the cluster was made with %d shards, and cannot change to %d", has, wanted)
}
