package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
)

const (
	digestCall = "digest"
	// markPatience is how long a replica has to reach the mark.
	markPatience = 30 * time.Second
)

type marked struct {
	Shard int    `json:"shard"`
	Token uint64 `json:"token"`
}

// Check has each voter of a group hash all that it held at one entry of the log.
// That reads every checksum too, so a damaged replica comes to light.
func (c *Cluster) Check(ctx context.Context, shard int) (api.Check, error) {
	group, err := membersCall.onLeader(ctx, c, shard, struct{}{})
	if err != nil {
		return api.Check{}, err
	}
	mark := marked{shard, rand.Uint64()}
	if _, err := c.Propose(ctx, shard, [][]byte{command.Encode(&command.Mark{Token: mark.Token})}); api.Is(err, api.OutcomeUnknown) {
		return api.Check{}, api.Errorf(api.Unavailable, "%s changed its leader; try again", c.shard(shard))
	} else if err != nil {
		return api.Check{}, err
	}
	nodes := nodesOf(group.Members, true)
	check := api.Check{Shard: shard, Replicas: make([]api.Digest, len(nodes))}
	var calls sync.WaitGroup
	for i, node := range nodes {
		calls.Go(func() {
			check.Replicas[i] = api.Digest{Node: node, Error: "the node is down"}
			if !c.isUp(node) {
				return
			}
			digest, err := callNode(ctx, c, node, digestCall, mark, c.serveDigest)
			switch check.Replicas[i].Digest, check.Replicas[i].Error = digest, ""; {
			case errors.Is(err, peer.ErrNotServed):
				check.Replicas[i].Error = "the replica is not running"
			case err != nil:
				check.Replicas[i].Error = api.AsError(err).Message
			}
		})
	}
	calls.Wait()
	check.Equal = !slices.ContainsFunc(check.Replicas, func(d api.Digest) bool { return d.Error != "" || d.Digest != check.Replicas[0].Digest })
	return check, nil
}

func (c *Cluster) serveDigest(ctx context.Context, mark marked) (string, error) {
	return call[uint64, string]{serve: (*Cluster).digestAt}.onReplica(ctx, c, addressed[uint64]{Shard: mark.Shard, Request: mark.Token})
}

func (*Cluster) digestAt(ctx context.Context, s *shard, token uint64) (string, error) {
	waiting, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	pinned, err := s.group.Marked(waiting, token)
	if err != nil {
		return "", err
	}
	digest, err := pinned.Digest()
	if err = errors.Join(err, pinned.Close()); err != nil {
		return "", err
	}
	return digest, nil
}
