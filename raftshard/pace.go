package raftshard

// An idle leader would send each follower 13 heartbeats a second, and repeat its commit
// index 7 times, each at a random moment. With many shards, waking for those is most of what
// a node does. So heartbeats wait for a beat that all of a node's groups share, and most
// repeats are not sent.
//
// Raft takes an unsent repeat for contact, so a leader that is cut off steps down up to a
// beat later. No answer rests on that lease: see [Group.Barrier].

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	beatsPerTimeout = 3
	// beatsPerRepeat is how often a follower is told again, in case it has restarted unnoticed.
	beatsPerRepeat = 12
)

// news is all that a request without entries says.
type news struct{ term, lastIndex, lastTerm, committed uint64 }

func newsOf(req *raft.AppendEntriesRequest) news {
	return news{req.Term, req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex}
}

// isHeartbeat goes by the rule of Raft's transport.
func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return len(req.Entries) == 0 && newsOf(req) == news{term: req.Term}
}

// pacer holds back requests to idle followers. Its times are since the host opened.
type pacer struct {
	beat time.Duration

	mu   sync.Mutex
	idle map[raft.ServerAddress]idleFollower
}

// idleFollower has accepted each request since its last entries. The times are of sending.
type idleFollower struct {
	told            news
	toldAt, heardAt time.Duration
}

func newPacer(timeout time.Duration) *pacer {
	return &pacer{beat: timeout / beatsPerTimeout, idle: make(map[raft.ServerAddress]idleFollower)}
}

// plan returns how long req waits, and whether it is sent at all. A heartbeat that has
// missed its beat, as on a busy node, does not wait for another.
func (p *pacer) plan(to raft.ServerAddress, req *raft.AppendEntriesRequest, now time.Duration) (wait time.Duration, send bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch f, isIdle := p.idle[to]; {
	case !isIdle || len(req.Entries) > 0:
		return 0, true
	case isHeartbeat(req):
		return max(f.heardAt.Truncate(p.beat)+p.beat-now, 0), true
	default:
		return 0, f.told != newsOf(req) || now-f.toldAt >= beatsPerRepeat*p.beat || now-f.heardAt > p.beat
	}
}

// note takes the outcome of a request that was sent.
func (p *pacer) note(to raft.ServerAddress, req *raft.AppendEntriesRequest, sentAt time.Duration, accepted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch f := p.idle[to]; {
	case !accepted || len(req.Entries) > 0:
		delete(p.idle, to)
	case isHeartbeat(req):
		p.idle[to] = idleFollower{f.told, f.toldAt, sentAt}
	default:
		p.idle[to] = idleFollower{newsOf(req), sentAt, sentAt}
	}
}
