package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/route"
)

const (
	joinCall         = "join"
	whichClusterCall = "whichCluster"
	// anyMember is a name that every member answers to.
	anyMember = "a member"
)

// application is what a node says when it asks to be admitted.
type application struct {
	Self   roster.Node `json:"self"`
	Format int         `json:"format"`
	// Cluster and Shards are zero if any will do.
	Cluster string `json:"cluster"`
	Shards  int    `json:"shards"`
	// Password is the admin's. Voucher is from a node that has the charter already.
	Password string `json:"password"`
	Voucher  string `json:"voucher"`
}

// join asks each node that this one has heard of, until one has an answer.
func (o *Options) join(ctx context.Context, password string) (_ Admission, obstacle error) {
	ask := application{Self: o.Self, Format: o.Format, Shards: o.Shards, Password: password}
	addresses := slices.AppendSeq(slices.Clone(o.Join), maps.Values(o.Peers))
	if known := o.Dir.Identity(); known.Charter != nil {
		ask.Cluster, ask.Voucher = known.Charter.Cluster, voucherOf(known.Charter, o.Self)
		for _, e := range known.Roster.Nodes {
			addresses = append(addresses, e.Peer)
		}
	}
	for _, address := range slices.DeleteFunc(addresses, func(a string) bool { return a == o.Self.Peer }) {
		limited, cancel := context.WithTimeout(ctx, 2*patienceTimeouts*o.ElectionTimeout)
		admission, err := peer.Call[Admission](limited, o.Client, stranger(anyMember, address), joinCall, ask)
		cancel()
		if _, answered := errors.AsType[*api.Error](err); err == nil || answered && !api.AsError(err).Code.Passing() {
			admission.Charter = cmp.Or(o.Dir.Charter(), admission.Charter)
			return admission, err
		} else if answered || obstacle == nil {
			obstacle = fmt.Errorf("%s: %w", address, err)
		}
	}
	return Admission{}, cmp.Or(obstacle, error(api.Errorf(api.Invalid, "%s is this node's own address", o.Self.Peer)))
}

// checkJoined catches a node that was first started alone, and so made a cluster
// of its own, as a restore does too. One that gets no answer starts all the same.
func (o *Options) checkJoined(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	strangers := maps.Clone(o.Peers)
	maps.DeleteFunc(strangers, func(node int, _ string) bool { return o.Dir.Identity().Roster.Entry(node) != nil })
	for _, address := range slices.AppendSeq(slices.Clone(o.Join), maps.Values(strangers)) {
		id, err := peer.Call[string](ctx, o.Client, stranger(anyMember, address), whichClusterCall, struct{}{})
		if own := o.Dir.Charter().Cluster; err == nil && id != own {
			return fmt.Errorf("this node is of cluster %s, and %s is of cluster %s; only an empty directory can join", own, address, id)
		}
	}
	return nil
}

var admitCall = call[application, *roster.Roster]{"admit", false, (*Cluster).serveAdmit}

func (c *Cluster) serveJoin(ctx context.Context, ask application) (Admission, error) {
	if ask.Cluster != "" && ask.Cluster != c.ID() {
		return Admission{}, peer.ErrNotServed
	}
	var charter *datadir.Charter
	if !c.isVouchedFor(ask) {
		if err := c.checkPassword(ctx, ask); err != nil {
			return Admission{}, err
		}
		charter = c.charter
	}
	if ask.Shards != 0 && ask.Shards != c.Shards() {
		return Admission{}, api.Errorf(api.Invalid, "%v", wrongShards(c.Shards(), ask.Shards))
	}
	ask.Password = ""
	r, err := admitCall.onLeader(ctx, c, route.Meta, ask)
	return Admission{charter, r}, err
}

func (c *Cluster) serveAdmit(ctx context.Context, meta *shard, ask application) (*roster.Roster, error) {
	id := ask.Self.Node
	limited, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	hello, err := peer.Call[greeting](limited, c.options.Client, stranger(strangerName(id), ask.Self.Peer), helloCall, caller{})
	if errors.Is(err, peer.ErrMistrust) {
		return nil, api.Errorf(api.Unavailable, "node %d cannot call this node back, and says: %v", c.options.Self.Node, err)
	}
	if err != nil || hello.Self.Member != ask.Self.Member {
		return nil, api.Errorf(api.Unavailable, "node %d does not find this node at %s; check --advertise-peer", c.options.Self.Node, ask.Self.Peer)
	}
	r, err := c.amend(ctx, meta, func(d roster.Draft) error {
		if ask.Format < d.Format {
			return api.Errorf(api.Invalid, "%s", tooOld(ask.Format, d.Format))
		}
		d.Update(c.options.Self) // a node that has just been restored is listed with no address
		return d.Admit(ask.Self)
	})
	if err == nil {
		c.options.Log.Info("admitted a node", "peer", id, "address", ask.Self.Peer)
	}
	return r, err
}
