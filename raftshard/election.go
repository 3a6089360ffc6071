package raftshard

// Raft looks for a silent leader only every one to two timeouts, so a follower may take three
// to notice, and until both have, neither gets the other's vote. So a follower is told when
// to look: a random moment after one timeout, which keeps two from standing at once.

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"
)

func (g *Group) watchLeader() {
	timeout := g.host.options.ElectionTimeout
	for {
		wait := timeout - time.Since(g.raft.LastContact())
		if wait <= 0 {
			if leader, _ := g.raft.LeaderWithID(); leader != "" && g.raft.State() == raft.Follower {
				_ = g.lookForLeader() // or else Raft does, in its own time
			}
			wait = timeout
		}
		select {
		case <-time.After(wait + rand.N(timeout/3)):
		case <-g.life.Done():
			return
		}
	}
}

// lookForLeader has a follower stand now, unless it has heard from one within the timeout.
// A shorter timeout than the last is what makes Raft look.
func (g *Group) lookForLeader() error {
	timeout := g.host.options.ElectionTimeout
	if err := g.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = timeout + time.Millisecond }); err != nil {
		return err
	}
	return g.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = timeout })
}

func (g *Group) reconfigure(edit func(*raft.ReloadableConfig)) error {
	g.reconfiguring.Lock()
	defer g.reconfiguring.Unlock()
	config := g.raft.ReloadableConfig()
	edit(&config)
	return g.raft.ReloadConfig(config)
}
