package group

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/kafkaproto"
)

// client is a member of the classic protocol, with a session of 10 s and a
// rebalance timeout of 30 s.
type client struct {
	*world
	req    kmsg.JoinGroupRequest
	joined kmsg.JoinGroupResponse
	synced kmsg.SyncGroupResponse
	// pending has the code of the request that is in flight.
	pending chan int16
}

func (w *world) client(instance string, protocols ...string) *client {
	c := &client{world: w, req: kmsg.JoinGroupRequest{Version: 3, Group: "g", SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "connect"}}
	for _, name := range append(protocols, "common") {
		c.req.Protocols = append(c.req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name})
	}
	if instance != "" {
		c.req.Version, c.req.InstanceID = 9, &instance
	}
	return c
}

func (c *client) start(request func() int16) *client {
	c.pending = make(chan int16, 1)
	go func(done chan<- int16) { done <- request() }(c.pending)
	synctest.Wait()
	return c
}

func (c *client) join() *client {
	c.req.MemberID, c.joined = c.joined.MemberID, kmsg.JoinGroupResponse{MemberID: c.joined.MemberID}
	return c.start(func() int16 { return c.Join(c.t.Context(), kafkaproto.Client{ID: "test"}, &c.req, &c.joined) })
}

// sync assigns each member its own id, if c is the leader.
func (c *client) sync() *client {
	req := &kmsg.SyncGroupRequest{Group: "g", Generation: c.joined.Generation, MemberID: c.joined.MemberID, InstanceID: c.req.InstanceID}
	for _, m := range c.joined.Members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID)})
	}
	return c.start(func() int16 { return c.Sync(c.t.Context(), req, &c.synced) })
}

func (c *client) gets(want *kerr.Error) *client {
	c.t.Helper()
	c.want(<-c.pending, want)
	return c
}

func (c *client) heartbeat() int16 {
	return c.Heartbeat(c.t.Context(), &kmsg.HeartbeatRequest{Group: "g", Generation: c.joined.Generation, MemberID: c.joined.MemberID, InstanceID: c.req.InstanceID})
}

// settle takes the clients through a rebalance.
func (w *world) settle(clients ...*client) {
	w.t.Helper()
	for _, c := range clients {
		c.join()
	}
	for _, c := range clients {
		c.gets(nil).sync()
	}
	for _, c := range clients {
		if c.gets(nil); string(c.synced.MemberAssignment) != c.joined.MemberID {
			w.t.Fatalf("%s was assigned %q", c.joined.MemberID, c.synced.MemberAssignment)
		}
	}
	w.wantState(stable, len(clients))
}

func TestRebalanceAndWhoMayCommitDuringIt(t *testing.T) {
	simulate(t, func(w *world) {
		w.want(w.commit("", -1, 1), nil)
		a, b, c := w.client("", "rare", "liked"), w.client("", "liked"), w.client("", "liked")
		w.settle(a, b)
		if a.joined.Generation != 1 || *a.joined.Protocol != "liked" || len(a.joined.Members) != 2 || len(b.joined.Members) != 0 {
			w.t.Fatalf("got %+v and %+v", a.joined, b.joined)
		}
		w.want(w.commit("", -1, 2), kerr.UnknownMemberID)

		c.join()
		w.want(a.heartbeat(), kerr.RebalanceInProgress)
		w.want(w.commit(a.joined.MemberID, 1, 3), nil)
		a.join()
		b.join().gets(nil)
		a.gets(nil)
		w.want(w.commit(a.joined.MemberID, 2, 4), kerr.RebalanceInProgress)
		w.want(w.commit(a.joined.MemberID, 1, 5), kerr.IllegalGeneration)
		if got, _ := w.offset(); got.Offset != 3 || got.LeaderEpoch != 3 || *got.Metadata != "note" {
			w.t.Errorf("the offset is %+v", got)
		}
	})
}

func TestRejoinStartsARoundOnlyWhenItAsksForOne(t *testing.T) {
	simulate(t, func(w *world) {
		leader, follower := w.client(""), w.client("")
		w.settle(leader, follower)
		follower.join().gets(nil)
		w.wantState(stable, 2)
		follower.req.Protocols[0].Metadata = []byte("I have let go")
		w.settle(follower, leader)
		w.settle(leader, follower)
		if leader.joined.Generation != 3 {
			w.t.Errorf("the generation is %d", leader.joined.Generation)
		}
	})
}

func TestJoinIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		w.settle(w.client(""))
		for want, spoil := range map[*kerr.Error]func(*client){
			kerr.InconsistentGroupProtocol: func(c *client) { c.req.Protocols[0].Name = "other" },
			kerr.InvalidSessionTimeout:     func(c *client) { c.req.SessionTimeoutMillis = 1 },
			kerr.UnknownMemberID:           func(c *client) { c.joined.MemberID = "made-up" },
			kerr.InvalidGroupID:            func(c *client) { c.req.Group = "" },
			kerr.GroupMaxSizeReached:       func(c *client) { c.req.Protocols[0].Metadata = make([]byte, 3<<20) },
			kerr.MemberIDRequired:          func(c *client) { c.req.Version = 4 },
		} {
			c := w.client("")
			spoil(c)
			c.join().gets(want)
		}
		w.wantState(stable, 1)
	})
}

func TestSilentAndSlowMembersAreDropped(t *testing.T) {
	simulate(t, func(w *world) {
		alive, silent, slow := w.client(""), w.client(""), w.client("")
		w.settle(alive, silent, slow)
		time.Sleep(9 * time.Second)
		w.want(alive.heartbeat(), nil)
		w.want(slow.heartbeat(), nil)
		time.Sleep(2 * time.Second)
		w.want(silent.heartbeat(), kerr.UnknownMemberID)

		alive.join() // it waits longer than its session, while the other only beats
		for range 5 {
			w.want(slow.heartbeat(), kerr.RebalanceInProgress)
			time.Sleep(6 * time.Second)
		}
		alive.gets(nil)
		w.wantState(completing, 1)
		for range 4 { // a leader that never assigns goes the same way
			w.want(alive.heartbeat(), nil)
			time.Sleep(8 * time.Second)
		}
		w.wantState(empty, 0)
		time.Sleep(forgetAfter)
		w.wantState("Dead", 0)
	})
}

func TestGroupOutlivesItsCoordinatorAtEveryStep(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.client(""), w.client("")
		w.settle(a)
		w.want(w.commit(a.joined.MemberID, 1, 7), nil)
		w.failOver()
		w.want(a.heartbeat(), nil)
		if got, _ := w.offset(); got.Offset != 7 || string(a.sync().gets(nil).synced.MemberAssignment) != a.joined.MemberID {
			w.t.Fatalf("the offset is %+v, and the assignment %q", got, a.synced.MemberAssignment)
		}

		b.join()
		w.failOver()
		b.gets(kerr.NotCoordinator).join() // it never learnt its id, and leaves no ghost
		a.join().gets(nil)
		b.gets(nil).sync()
		w.failOver()
		b.gets(kerr.NotCoordinator).sync()
		a.sync().gets(nil)
		b.gets(nil)
		w.wantState(stable, 2)

		w.failOver()
		time.Sleep(11 * time.Second) // with no request at all
		w.change(func() { w.broken = true })
		w.want(a.heartbeat(), kerr.UnknownMemberID)
	})
}

func TestNothingIsShownThatWasNotStored(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.client("")
		w.settle(a)
		w.change(func() { w.broken = true })
		a.join().gets(kerr.NotCoordinator)
		w.want(w.commit(a.joined.MemberID, 1, 1), kerr.NotCoordinator)
		_, code := w.offset()
		w.want(code, kerr.NotCoordinator)
		w.change(func() { w.broken = false })
		w.wantState(stable, 1)
	})
}

func TestStaticMemberRestarts(t *testing.T) {
	simulate(t, func(w *world) {
		old, other := w.client("a"), w.client("b")
		w.settle(old, other)
		restarted := w.client("a").join().gets(nil)
		w.failOver()
		w.want(old.heartbeat(), kerr.FencedInstanceID)
		w.want(other.heartbeat(), nil)
		if restarted.joined.Generation != 1 || !restarted.joined.SkipAssignment || string(restarted.sync().gets(nil).synced.MemberAssignment) != old.joined.MemberID {
			w.t.Fatalf("got %+v and %+v", restarted.joined, restarted.synced)
		}

		// The leader may have assigned to the old id by now, so it must start over.
		restarted.join()
		other.join().gets(nil).sync()
		restarted.gets(nil)
		again := w.client("b").join()
		other.gets(kerr.FencedInstanceID)
		restarted.sync().gets(kerr.RebalanceInProgress).join().gets(nil)
		if again.gets(nil).joined.Generation != 3 {
			w.t.Errorf("got %+v", again.joined)
		}
	})
}
