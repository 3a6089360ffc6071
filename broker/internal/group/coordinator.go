// Package group coordinates Kafka consumer groups, by the classic protocol and by
// that of KIP-848.
//
// A group lives on the shard that its id hashes to, in the memory of that shard's
// leader. The group itself is a state machine that is told the time. Whatever a
// step changes is stored through Raft before any answer shows it, so the next
// leader carries on with the same generation, members and assignments. If a store
// fails, the leader forgets all that it has in memory, and loads it again.
package group

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/topic"
	"example.com/seqstream/seq"
)

// Shard is where groups are stored.
type Shard interface {
	// Leading returns the term, and whether this node leads in it.
	Leading() (term uint64, ok bool)
	// Read returns the keys that start with prefix, after every Write that has returned.
	Read(ctx context.Context, prefix string) ([]command.Pair, error)
	// Write stores the pairs in the order of the calls, unless the term has ended.
	Write(term uint64, pairs []command.Pair) (wait func(context.Context) error)
}

// Cluster is the rest of the cluster, as this node knows it.
type Cluster interface {
	Topics() *topic.Directory
	Access() *access.Policy
	Refresh(ctx context.Context) error
	// Now is the wall clock that the nodes agree on.
	Now() time.Time
	// Fence stops these data shards' trims that rest on an earlier call of Holds.
	Fence(ctx context.Context, shards []int) error
}

// Coordinator is a kafkaproto.Coordinator.
type Coordinator struct {
	life    context.Context //nolint:containedctx // a store outlives the request that caused it
	cluster Cluster
	log     *slog.Logger
	seats   []seat
}

// seat is a shard, and this node's latest reign over its groups.
type seat struct {
	Shard
	mu    sync.Mutex
	reign *reign
}

// reign is a shard's groups in one term.
type reign struct {
	Shard
	term uint64
	// over is set once memory and the store may differ.
	over atomic.Bool

	mu    sync.Mutex
	slots map[string]*slot
}

// slot is a group and the lock that orders its steps.
type slot struct {
	mu sync.Mutex
	// group is nil once the slot has been given up.
	group *group
	alarm *time.Timer
}

// New returns a coordinator that works until life ends.
func New(life context.Context, shards []Shard, cluster Cluster, log *slog.Logger) *Coordinator {
	c := &Coordinator{life: life, cluster: cluster, log: log, seats: make([]seat, len(shards))}
	for i, shard := range shards {
		c.seats[i].Shard = shard
	}
	return c
}

// notCoordinator stands for every passing failure. A client answers it by looking
// for the coordinator again, and keeps its position.
var notCoordinator = kerr.NotCoordinator.Code

// Tend takes up and lays down shards as their leaders change, so that sessions
// expire and waiting members are told even if no request comes.
func (c *Coordinator) Tend(ctx context.Context) {
	for i := range c.seats {
		c.reignOver(ctx, &c.seats[i])
	}
}

// reignOver returns nil unless this node leads the shard and has loaded it.
func (c *Coordinator) reignOver(ctx context.Context, s *seat) *reign {
	s.mu.Lock()
	defer s.mu.Unlock()
	term, leading := s.Leading()
	if r := s.reign; r != nil && leading && r.term == term && !r.over.Load() {
		return r
	} else if r != nil {
		r.end()
	}
	if s.reign = nil; !leading {
		return nil
	}
	pairs, err := s.Read(ctx, recordPrefix)
	if err != nil {
		return nil
	}
	r := &reign{Shard: s.Shard, term: term, slots: make(map[string]*slot)}
	for _, pair := range pairs {
		g, err := load(strings.TrimPrefix(pair.Key, recordPrefix), pair.Value, time.Now())
		if err != nil {
			c.log.Error("could not load a consumer group", "key", pair.Key, "error", err)
			return nil
		}
		r.slots[g.id] = &slot{group: g}
	}
	for _, one := range r.all() {
		c.step(r, one, func(*group, time.Time) int16 { return 0 }) // sets its alarm
	}
	s.reign = r
	return r
}

func (r *reign) all() []*slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.slots))
}

// end returns once no step of the reign can still write.
func (r *reign) end() {
	r.over.Store(true)
	for _, one := range r.all() {
		one.mu.Lock()
		if one.group != nil {
			one.group.abandon()
		}
		one.vacate()
		one.mu.Unlock()
	}
}

func (s *slot) vacate() {
	if s.group = nil; s.alarm != nil {
		s.alarm.Stop()
	}
}

// with runs a step of a group, which is blank if it does not exist.
func (c *Coordinator) with(ctx context.Context, id string, step func(g *group, now time.Time) int16) int16 {
	return c.withReign(ctx, id, func(_ *reign, g *group, now time.Time) int16 { return step(g, now) })
}

func (c *Coordinator) withReign(ctx context.Context, id string, step func(*reign, *group, time.Time) int16) int16 {
	if id == "" || len(id) > limits.KeyBytes || !utf8.ValidString(id) {
		return kerr.InvalidGroupID.Code
	}
	for {
		r := c.reignOver(ctx, &c.seats[seq.ShardOf(id, len(c.seats))])
		if r == nil || ctx.Err() != nil {
			return notCoordinator
		}
		r.mu.Lock()
		one := r.slots[id]
		if one == nil {
			one = &slot{group: &group{id: id}}
			r.slots[id] = one
		}
		r.mu.Unlock()
		if code, ran := c.step(r, one, func(g *group, now time.Time) int16 { return step(r, g, now) }); ran {
			return code
		}
	}
}

// step does not run in a slot that has been given up.
func (c *Coordinator) step(r *reign, one *slot, step func(*group, time.Time) int16) (code int16, ran bool) {
	one.mu.Lock()
	defer one.mu.Unlock()
	g, now := one.group, time.Now()
	if g == nil || r.over.Load() {
		return 0, false
	}
	g.expire(now, c.offer())
	if code = step(g, now); !c.store(r, g) {
		return notCoordinator, true
	}
	g.deliver()
	deadline := g.deadline()
	switch {
	case deadline.IsZero() && !g.stored:
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.slots, g.id)
		one.vacate()
	case deadline.IsZero():
	case one.alarm == nil:
		one.alarm = time.AfterFunc(deadline.Sub(now), func() { c.step(r, one, func(*group, time.Time) int16 { return 0 }) })
	default:
		one.alarm.Reset(deadline.Sub(now))
	}
	return code, true
}

// store reports whether the store has all that g does.
func (c *Coordinator) store(r *reign, g *group) bool {
	if !g.dirty {
		return true
	}
	record, err := g.encode(c.cluster.Now())
	// A record that the store refuses would end this reign, and each one after it.
	if len(record) > limits.MutationBytes {
		c.log.Warn("removed the members of a consumer group that is too large to store", "group", g.id)
		g.disband()
		record, err = g.encode(c.cluster.Now())
	}
	if err == nil {
		err = r.Write(r.term, []command.Pair{{Key: recordPrefix + g.id, Value: record}})(c.life)
	}
	if err != nil {
		r.over.Store(true)
		g.abandon()
		return false
	}
	g.dirty, g.stored = false, record != ""
	return true
}

// await returns the code of an answer that a step has promised.
func await[T any](ctx context.Context, promised <-chan answer[T], into *T) int16 {
	select {
	case got := <-promised:
		if got.code == 0 {
			*into = got.value
		}
		return got.code
	case <-ctx.Done():
		return notCoordinator
	}
}
