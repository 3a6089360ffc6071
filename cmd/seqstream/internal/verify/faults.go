package verify

// Faults of processes, of the network and of clocks.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/internal/fault"
	"example.com/seqstream/seq"
)

func (n *nemesis) killLeader(ctx context.Context, f *history.Fault) error {
	return n.kill(ctx, f, n.leader())
}

func (n *nemesis) killCoordinator(ctx context.Context, f *history.Fault) error {
	group := [...]string{readingGroup, offsetGroup}[n.random.IntN(2)]
	return n.kill(ctx, f, n.Node(n.status.Shards[seq.ShardOf(group, shards)].Leader))
}

// kill leaves the node down for longer than the others should need, so that its return
// hides no slow election.
func (n *nemesis) kill(ctx context.Context, f *history.Fault, node *lab.Node) error {
	for _, shard := range n.status.Shards {
		if shard.Leader == node.ID {
			f.Orphaned = append(f.Orphaned, shard.ID)
		}
	}
	f.Detail = fmt.Sprintf("node %d, which led the shards %v", node.ID, f.Orphaned)
	lab.Kill(node)
	n.hold(ctx, 2200*time.Millisecond, 3*time.Second)
	return node.Start()
}

func (n *nemesis) killAll(ctx context.Context, f *history.Fault) error {
	f.Detail = "every node"
	lab.Kill(n.Nodes...)
	n.hold(ctx, 0, 500*time.Millisecond)
	return start(n.Nodes...)
}

func (n *nemesis) pause(ctx context.Context, f *history.Fault) error {
	node := n.leader()
	f.Detail = fmt.Sprint("node ", node.ID)
	err := node.Pause()
	n.hold(ctx, 300*time.Millisecond, 3*time.Second)
	return errors.Join(err, node.Resume())
}

// crashAtPoint takes the points in turn. With a disk, the power goes at the same moment.
func (n *nemesis) crashAtPoint(ctx context.Context, f *history.Fault) error {
	n.points++
	points := slices.DeleteFunc(slices.Clone(fault.Points), func(p fault.Point) bool {
		return p == fault.RaftLogCopied || p == fault.RaftLogReplaced // no log here grows so long
	})
	point, node := points[n.points%len(points)], n.anyNode()
	node.CrashAt(point, 0)
	provoking, stop := context.WithCancel(ctx)
	defer stop()
	switch procedure, _, _ := strings.Cut(string(point), "."); procedure {
	case "install":
		n.rebuild(ctx, node)
	case "compaction":
		go n.churn(provoking)
	case "raftlog":
		go func(shard int) { _ = n.ballast(provoking, shard) }(n.random.IntN(shards)) // the crash may cut it short
	}
	f.Detail = fmt.Sprintf("node %d at %s", node.ID, point)
	select {
	case <-node.Exited():
		if !node.WasKilled() {
			n.reportStop(node)
		}
	case <-time.After(6 * time.Second):
		f.Kind, f.Detail = "kill", fmt.Sprintf("node %d, which did not reach %s", node.ID, point)
	}
	if lab.Kill(node); node.Disk != nil {
		return n.cutPower(f, node)
	}
	return node.Start()
}

// cutOff cuts the links that a node has to the others, or from them.
func (n *nemesis) cutOff(node *lab.Node, out, in bool) {
	for _, other := range n.Nodes {
		if out {
			n.Network.Cut(node.ID, other.ID)
		}
		if in {
			n.Network.Cut(other.ID, node.ID)
		}
	}
}

// reconnect lets what has waited arrive late, or else loses it.
func (n *nemesis) reconnect(node *lab.Node) {
	if n.random.IntN(2) == 0 {
		n.Network.Reset(node.ID)
	}
	n.Network.Heal()
}

func (n *nemesis) partition(ctx context.Context, f *history.Fault) error {
	node := n.leader()
	if other := n.anyNode(); other != node && n.random.IntN(2) == 0 {
		f.Detail = fmt.Sprintf("between the nodes %d and %d only", node.ID, other.ID)
		n.Network.Cut(node.ID, other.ID)
		n.Network.Cut(other.ID, node.ID)
	} else {
		f.Detail = fmt.Sprint("around node ", node.ID)
		n.cutOff(node, true, true)
	}
	n.hold(ctx, time.Second, 4*time.Second)
	n.reconnect(node)
	return nil
}

func (n *nemesis) partitionOneWay(ctx context.Context, f *history.Fault) error {
	node, out := n.leader(), n.random.IntN(2) == 0
	f.Detail = fmt.Sprintf("node %d %s nothing", node.ID, map[bool]string{true: "sends", false: "receives"}[out])
	n.cutOff(node, out, !out)
	n.hold(ctx, time.Second, 3*time.Second)
	n.reconnect(node)
	return nil
}

func (n *nemesis) flap(ctx context.Context, f *history.Fault) error {
	var nodes []int
	for range 5 {
		node := n.anyNode()
		nodes = append(nodes, node.ID)
		n.cutOff(node, true, true)
		n.hold(ctx, 100*time.Millisecond, time.Second)
		n.reconnect(node)
		n.hold(ctx, 0, 300*time.Millisecond)
	}
	f.Detail = fmt.Sprint("around the nodes ", nodes, " in turn")
	return nil
}

// jumpClocks sets every clock, and then perhaps one more wildly. That stays within the
// idempotency window, which a cluster that has only wrong clocks cannot keep.
func (n *nemesis) jumpClocks(ctx context.Context, f *history.Fault) error {
	within := func(limit time.Duration) time.Duration {
		return (time.Duration(n.random.Int64N(int64(2*limit))) - limit).Round(time.Millisecond)
	}
	all, wild, node := within(10*time.Second), within([]time.Duration{time.Second, time.Minute, 6 * time.Hour}[n.random.IntN(3)]), n.leader()
	for _, each := range n.Nodes {
		each.SetClock(all)
	}
	node.SetClock(all + wild)
	f.Detail = fmt.Sprintf("all to %v, and node %d by %v more", all, node.ID, wild)
	n.hold(ctx, 300*time.Millisecond, time.Second)
	return nil
}

func (n *nemesis) loseAcks(ctx context.Context, f *history.Fault) error {
	n.losing.Store(true)
	n.hold(ctx, time.Second, 2*time.Second)
	n.losing.Store(false)
	f.Detail = fmt.Sprint(n.lost.Swap(0), " replies")
	return nil
}

// cutMembershipChange adds a node and removes it, with a kill while each moves a replica.
func (n *nemesis) cutMembershipChange(ctx context.Context, f *history.Fault) error {
	joiner, err := n.Add()
	if err != nil {
		return err
	}
	f.Detail = fmt.Sprintf("node %d joins and leaves, through kills of the nodes", joiner.ID)
	interrupt := func(among []*lab.Node) error {
		if n.hold(ctx, 0, 500*time.Millisecond); until(ctx, 3*time.Second, func() error { return n.moving(ctx) }) != nil {
			f.Kind = "join-and-leave"
		}
		node := among[n.random.IntN(len(among))]
		f.Detail += fmt.Sprint(" ", node.ID)
		lab.Kill(node)
		n.hold(ctx, 0, 500*time.Millisecond)
		return node.Start()
	}
	if err := errors.Join(joiner.Start(), interrupt(n.Nodes)); err != nil {
		return err
	}
	if err := n.heal(ctx); err != nil { // or it might leave with no replica
		return err
	}
	if err := until(ctx, patience, func() error { _, err := n.operator.RemoveNode(ctx, joiner.ID); return err }); err != nil {
		return err
	}
	if err := interrupt(n.founders); err != nil {
		return err
	}
	err = until(ctx, patience, func() error {
		status, err := n.operator.Cluster(ctx)
		if err == nil && slices.ContainsFunc(status.Nodes, func(node client.Node) bool { return node.ID == joiner.ID }) {
			err = fmt.Errorf("node %d is still a member: %q", joiner.ID, status.Problems)
		}
		return err
	})
	return errors.Join(err, n.Drop(joiner))
}

// moving fails unless some replica is joining or leaving its group.
func (n *nemesis) moving(ctx context.Context) error {
	status, err := n.operator.Cluster(ctx)
	if err == nil && !slices.ContainsFunc(append(status.Shards, status.Metadata), func(s client.Shard) bool { return len(s.Joining)+len(s.Leaving) > 0 }) {
		err = errors.New("no replica moves")
	}
	return err
}
