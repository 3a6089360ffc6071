package cluster

// A shard's timestamps never fall, and retention goes by them. So one entry under a
// wild clock would do lasting harm. A node therefore goes by the middle one of the
// cluster's clocks whenever its own is far from that.

import (
	"context"
	"slices"
	"time"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/raftshard"
	"example.com/seqstream/seq"
)

// reading is a peer's wall clock at some moment between two of this node's
// monotonic one, which does not jump.
type reading struct {
	nanos           int64
	asked, answered time.Time
}

// agreed returns own if it may be within the skew of the median, and else that
// median. Of two middle clocks it takes the slower, which does no lasting harm.
func agreed(own int64, at time.Time, peers []reading) int64 {
	least, most := []int64{own}, []int64{own}
	for _, r := range peers {
		least, most = append(least, r.nanos+int64(at.Sub(r.answered))), append(most, r.nanos+int64(at.Sub(r.asked)))
	}
	slices.Sort(least)
	slices.Sort(most)
	middle := len(peers) / 2
	if own < least[middle]-int64(limits.ClockSkew) || own > most[middle]+int64(limits.ClockSkew) {
		return least[middle]
	}
	return own
}

func (c *Cluster) readings() (all []reading) {
	for _, r := range c.peers() {
		if last := r.report().clock; last.nanos != 0 {
			all = append(all, last)
		}
	}
	return all
}

func (c *Cluster) metaVoters() []int {
	if meta := c.shard(route.Meta); meta.group != nil && len(meta.group.Replicas()) > 0 {
		return nodesOf(meta.group.Replicas(), true)
	}
	return c.roster().Placement(route.Meta).Nodes
}

// Now is the time that this node puts into logs.
func (c *Cluster) Now() time.Time {
	peers := c.readings()
	if !c.clockIsChecked.Load() { // it can win an election before its first polls
		voters := c.metaVoters()
		if len(peers) < len(voters)/2 {
			c.pollNow(c.life, voters)
			peers = c.readings()
		}
		c.clockIsChecked.Store(len(peers) >= len(voters)/2)
	}
	own := c.options.WallClock().UnixNano()
	now := agreed(own, time.Now(), peers)
	if wild := now != own; c.clockIsWild.Swap(wild) != wild && wild {
		c.options.Log.Warn("this node's clock is off, so it goes by its peers'", "ahead", time.Duration(own-now))
	}
	return time.Unix(0, now)
}

var watermarkCall = call[seq.Timestamp, api.Watermark]{"watermark", false, (*Cluster).serveWatermark}

// Watermark returns a shard's promise as of now. It covers atLeast too, unless that
// is further ahead than any shard has come, or than another leader's clock can be.
func (c *Cluster) Watermark(ctx context.Context, shard int, atLeast seq.Timestamp) (api.Watermark, error) {
	return watermarkCall.onLeader(ctx, c, shard, atLeast)
}

func (c *Cluster) serveWatermark(ctx context.Context, s *shard, atLeast seq.Timestamp) (api.Watermark, error) {
	if _, leading := s.group.Leading(); !leading {
		return api.Watermark{}, raftshard.ErrNotLeader
	}
	if status := s.store.Status(); atLeast > 0 && status.Watermark >= atLeast {
		return api.Watermark{Shard: s.id, CommitSeq: status.CommitSeq, CommitTs: status.Watermark}, nil
	}
	reach := seq.Timestamp(c.Now().Add(2 * limits.ClockSkew).UnixNano())
	if atLeast > reach { // as after the clocks have been set back
		for _, node := range c.reports() {
			for _, replica := range node.Replicas {
				reach = max(reach, replica.Watermark)
			}
		}
	}
	outcome, err := s.proposeHere(ctx, &command.Watermark{Floor: min(atLeast, reach)})
	if api.Is(err, api.OutcomeUnknown) { // it does no harm to promise twice
		err = raftshard.ErrNotLeader
	}
	return api.Watermark{Shard: s.id, CommitSeq: outcome.Seq, CommitTs: outcome.Ts}, err
}
