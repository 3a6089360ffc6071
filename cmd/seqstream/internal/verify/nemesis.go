package verify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/notify"
)

// nemesis makes one fault at a time, and then does what the runbook tells an operator to.
// Only a clock stays wrong through the faults that follow.
type nemesis struct {
	*run
	// random is new for each fault, since timing decides how much of it one uses.
	random *rand.Rand
	deck   []kind
	// untried says, by kind, why this machine cannot make it.
	untried map[string]string
	// status is the cluster when it was last healthy.
	status client.Cluster
	// damaged has a flipped byte, so it may stop by itself and refuse to start.
	damaged *lab.Node
	// excused may stop by itself during this fault.
	excused *lab.Node
	// dealt counts the faults, and points the crash points, that have had their turn.
	dealt, points int
}

// kind is a way to do harm. It may rename its fault, if that came out as a milder one, or
// take its name away if nothing came of it.
type kind struct {
	name      string
	weight    int
	needsDisk bool
	inflict   func(*nemesis, context.Context, *history.Fault) error
}

func kinds() []kind {
	return []kind{
		{"kill-leader", 4, false, (*nemesis).killLeader},
		{"kill-coordinator", 1, false, (*nemesis).killCoordinator},
		{"kill-all", 1, false, (*nemesis).killAll},
		{"pause", 3, false, (*nemesis).pause},
		{"crash-point", 4, false, (*nemesis).crashAtPoint},
		{"partition", 3, false, (*nemesis).partition},
		{"one-way-partition", 3, false, (*nemesis).partitionOneWay},
		{"flapping-partition", 1, false, (*nemesis).flap},
		{"clock-jump", 3, false, (*nemesis).jumpClocks},
		{"lost-acks", 3, false, (*nemesis).loseAcks},
		{"membership", 1, false, (*nemesis).cutMembershipChange},
		{"cut-snapshot", 1, false, (*nemesis).cutSnapshot},
		{"empty-disk", 1, false, (*nemesis).emptyDisk},
		{"flipped-byte", 1, false, (*nemesis).flipByte},
		{"full-disk", 1, true, (*nemesis).fillDisk},
		{"power-loss", 2, true, (*nemesis).cutPowerOfOne},
		{"power-loss-all", 2, true, (*nemesis).cutPowerOfAll},
	}
}

// Kinds lists the faults by name.
func Kinds() (names []string) {
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

func newNemesis(r *run) *nemesis {
	n := &nemesis{run: r, points: int(r.Seed % 100), untried: make(map[string]string)}
	for _, k := range kinds() {
		switch {
		case !slices.Contains(r.Faults, k.name):
		case k.needsDisk && r.NoDisks != nil:
			n.untried[k.name] = r.NoDisks.Error()
		default:
			n.deck = append(n.deck, k)
		}
	}
	return n
}

// torment deals each kind once, and then by weight.
func (n *nemesis) torment(ctx context.Context) error {
	ends, hand := time.Now().Add(n.Duration), slices.Clone(n.deck)
	if len(hand) == 0 {
		notify.Sleep(ctx, n.Duration)
	}
	for round := 0; len(hand) > 0; round++ {
		n.source(ofRounds, round).Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
		for _, k := range hand {
			if round > 0 && time.Now().After(ends) {
				hand = nil
				break
			}
			if err := n.deal(ctx, k); err != nil {
				return err
			}
		}
		if round == 0 {
			for _, k := range n.deck {
				hand = append(hand, slices.Repeat([]kind{k}, k.weight-1)...)
			}
		}
	}
	return n.heal(ctx)
}

func (n *nemesis) deal(ctx context.Context, k kind) error {
	n.dealt++
	n.random = n.source(ofFaults, n.dealt)
	n.hold(ctx, 0, 500*time.Millisecond)
	if err := n.heal(ctx); err != nil {
		return err
	}
	f := history.Fault{Kind: k.name, Span: history.Span{Began: n.now()}}
	err := k.inflict(n, ctx, &f)
	if err == nil {
		err = n.heal(ctx)
	}
	if f.Ended = n.now(); f.Kind == "" {
		return err
	}
	n.note(func(h *history.History) { h.Faults = append(h.Faults, f) })
	n.Progress(fmt.Sprintf("%s: %s (%.1f s)", f.Kind, f.Detail, (f.Ended - f.Began).Seconds()))
	if err != nil {
		return fmt.Errorf("after %s (%s): %w", f.Kind, f.Detail, err)
	}
	return nil
}

func (n *nemesis) hold(ctx context.Context, least, most time.Duration) {
	notify.Sleep(ctx, least+time.Duration(n.random.Int64N(int64(most-least))))
}

// leader returns that of some group, which may be the metadata's.
func (n *nemesis) leader() *lab.Node {
	groups := append(slices.Clone(n.status.Shards), n.status.Metadata)
	return n.Node(groups[n.random.IntN(len(groups))].Leader)
}

func (n *nemesis) anyNode() *lab.Node { return n.Nodes[n.random.IntN(len(n.Nodes))] }

func start(nodes ...*lab.Node) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, node.Start())
	}
	return err
}

func (n *nemesis) wipe(node *lab.Node) error {
	lab.Kill(node)
	n.damaged = nil
	return errors.Join(os.RemoveAll(node.Dir), disk.Sync(filepath.Dir(node.Dir)), node.Start())
}

// heal starts the nodes that a fault has stopped, and waits until the cluster is healthy.
func (n *nemesis) heal(ctx context.Context, stopped ...*lab.Node) error {
	if err := start(stopped...); err != nil {
		return err
	}
	stops := make(map[*lab.Node]int)
	var hopeless error
	err := until(ctx, patience, func() error {
		for _, node := range n.Nodes {
			if !node.IsRunning() {
				stops[node]++
				if hopeless = n.revive(node, stops[node]); hopeless != nil {
					return nil
				}
			}
		}
		return n.health(ctx)
	})
	return errors.Join(hopeless, err)
}

// revive is for a node that has stopped by itself, so many times running.
func (n *nemesis) revive(node *lab.Node, times int) error {
	switch words := node.LastWords(); {
	case node == n.damaged && times > 2:
		n.Progress(fmt.Sprintf("node %d is damaged and will not start, so its directory is emptied: %s", node.ID, words))
		return n.wipe(node)
	case node == n.damaged:
		n.Progress(fmt.Sprintf("node %d is damaged and has stopped: %s", node.ID, words))
	case times > 5:
		return stuckError{fmt.Errorf("node %d keeps stopping: %s", node.ID, words)}
	case node != n.excused:
		n.reportStop(node)
	}
	return node.Start()
}

func (n *nemesis) reportStop(node *lab.Node) {
	n.incident(history.Recovers, "node %d stopped by itself: %s", node.ID, node.LastWords())
}

// health asks each founder, since one may know of a problem that another has yet to hear of.
func (n *nemesis) health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, node := range n.founders {
		var status client.Cluster
		if err := get(ctx, node, "/v1/cluster", &status); err != nil {
			return err
		}
		if !status.Healthy || len(status.Nodes) != len(n.Nodes) {
			return fmt.Errorf("node %d knows of %d nodes, and says: %s", node.ID, len(status.Nodes), strings.Join(status.Problems, "; "))
		}
		n.status = status
	}
	return nil
}
