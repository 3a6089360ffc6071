package raftshard

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestPacerHoldsBackOnlyWhatAnIdleFollowerKnows(t *testing.T) {
	type request = raft.AppendEntriesRequest
	const ms = time.Millisecond
	var (
		heartbeat = request{Term: 2}
		repeat    = request{Term: 2, PrevLogEntry: 9, PrevLogTerm: 2, LeaderCommitIndex: 8}
		commit    = request{Term: 2, PrevLogEntry: 9, PrevLogTerm: 2, LeaderCommitIndex: 9}
		newTerm   = request{Term: 3, PrevLogEntry: 9, PrevLogTerm: 2, LeaderCommitIndex: 8}
		entries   = request{Term: 2, PrevLogEntry: 9, PrevLogTerm: 2, LeaderCommitIndex: 8, Entries: []*raft.Log{{Index: 10}}}
	)
	type sent struct {
		request
		at       time.Duration
		accepted bool
	}
	// Each case follows a repeat that was accepted at 10 ms. A beat is 100 ms.
	for name, c := range map[string]struct {
		then      []sent
		next      request
		now, wait time.Duration
		send      bool
	}{
		"a heartbeat waits for the beat":      {nil, heartbeat, 60 * ms, 40 * ms, true},
		"a late heartbeat does not":           {nil, heartbeat, 130 * ms, 0, true},
		"nor does one after a failure":        {[]sent{{heartbeat, 20 * ms, false}}, heartbeat, 60 * ms, 0, true},
		"a repeat is dropped":                 {nil, repeat, 60 * ms, 0, false},
		"also later, while heartbeats pass":   {[]sent{{heartbeat, 500 * ms, true}}, repeat, 560 * ms, 0, false},
		"but not for ever":                    {[]sent{{heartbeat, 1200 * ms, true}}, repeat, 1260 * ms, 0, true},
		"nor once the follower is silent":     {nil, repeat, 111 * ms, 0, true},
		"nor after it may have restarted":     {[]sent{{heartbeat, 20 * ms, false}, {heartbeat, 30 * ms, true}}, repeat, 60 * ms, 0, true},
		"nor after it refused":                {[]sent{{repeat, 20 * ms, false}}, repeat, 60 * ms, 0, true},
		"a new commit index is sent at once":  {nil, commit, 60 * ms, 0, true},
		"so is a new term":                    {nil, newTerm, 60 * ms, 0, true},
		"so are entries, however often tried": {[]sent{{entries, 20 * ms, true}, {repeat, 30 * ms, true}}, entries, 60 * ms, 0, true},
	} {
		p := newPacer(beatsPerTimeout * 100 * ms)
		for _, s := range append([]sent{{repeat, 10 * ms, true}}, c.then...) {
			p.note("a", &s.request, s.at, s.accepted)
		}
		if wait, send := p.plan("a", &c.next, c.now); wait != c.wait || send != c.send {
			t.Errorf("%s: it waits %v, and is sent: %t", name, wait, send)
		}
		if wait, send := p.plan("b", &c.next, c.now); wait != 0 || !send {
			t.Errorf("%s: it was held back from another follower", name)
		}
	}
}
