package raftshard

// Commands are coalesced without a timer. At most maxInFlight entries are
// unanswered, and whatever queues meanwhile rides in the next one. A lone write
// goes out at once, and a busy shard pays one fsync for many.

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/notify"
)

const (
	maxInFlight = 2
	// EntryBytes is the size at which an entry takes no more proposals.
	EntryBytes = 256 << 10
	// maxQueuedBytes is where a shard starts to push back.
	maxQueuedBytes = 64 << 20
	// proposalOverhead makes barriers, which have no bytes, count too.
	proposalOverhead = 64
)

// ErrNotLeader means that this node cannot serve the shard just now, and that
// nothing was added to its log.
var ErrNotLeader error = api.Errorf(api.Unavailable, "this node does not lead the shard")

type proposal struct {
	commands [][]byte
	bytes    int
	done     chan applied
}

// queue holds the proposals that wait for an entry.
type queue struct {
	ready chan struct{}

	mu      sync.Mutex
	waiting []*proposal
	bytes   int
}

func (q *queue) push(commands [][]byte) (*proposal, error) {
	p := &proposal{commands: commands, bytes: proposalOverhead, done: make(chan applied, 1)}
	for _, c := range commands {
		p.bytes += len(c)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes > maxQueuedBytes {
		return nil, api.Errorf(api.Overloaded, "the shard has more writes waiting than it will hold; slow down")
	}
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+p.bytes
	notify.Poke(q.ready)
	return p, nil
}

// pop takes one entry's worth.
func (q *queue) pop() (taken []*proposal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for bytes := 0; len(q.waiting) > 0; {
		next := q.waiting[0]
		if bytes += next.bytes; bytes > EntryBytes && len(taken) > 0 {
			notify.Poke(q.ready)
			break
		}
		taken = append(taken, next)
		q.waiting[0] = nil
		q.waiting, q.bytes = q.waiting[1:], q.bytes-next.bytes
	}
	return taken
}

// Propose commits encoded commands, in order and in one entry, and returns their
// outcomes. The error is [ErrNotLeader], or has the code invalid, overloaded or
// outcome_unknown.
func (g *Group) Propose(ctx context.Context, commands [][]byte) ([]command.Outcome, error) {
	return g.Submit(commands)(ctx)
}

// Submit is Propose in two steps. Commands commit in the order of their first.
func (g *Group) Submit(commands [][]byte) (wait func(context.Context) ([]command.Outcome, error)) {
	var p *proposal
	err := ErrNotLeader
	switch format := g.host.options.Format(); {
	case slices.ContainsFunc(commands, func(c []byte) bool { return !command.IsIn(format, c) }):
		err = api.Errorf(api.Invalid, "that needs a newer release on every node; the cluster is at format %d", format)
	case g.raft.State() == raft.Leader:
		p, err = g.queue.push(commands)
	}
	return func(ctx context.Context) ([]command.Outcome, error) {
		if err != nil {
			return nil, err
		}
		select {
		case result := <-p.done:
			return result.outcomes, result.err
		case <-ctx.Done():
			return nil, api.Unknown(ctx.Err())
		case <-g.life.Done(): // Raft may never answer what it had queued
			return nil, api.Unknown(raft.ErrRaftShutdown)
		}
	}
}

// Barrier returns once the store holds every write that was acknowledged before
// the call. It commits an empty proposal, which shares its entry with other
// reads and with writes. A sole member skips that, since no one can depose it.
func (g *Group) Barrier(ctx context.Context) error {
	if _, leading := g.Leading(); leading && len(g.Replicas()) == 1 {
		return nil
	}
	_, err := g.Propose(ctx, nil)
	if api.Is(err, api.OutcomeUnknown) {
		return ErrNotLeader
	}
	return err
}

func (g *Group) proposeLoop() {
	for {
		select {
		case <-g.life.Done():
			return
		case <-g.queue.ready:
		}
		select {
		case <-g.life.Done():
			return
		case g.inFlight <- struct{}{}:
		}
		proposals := g.queue.pop()
		if len(proposals) == 0 {
			<-g.inFlight
			continue
		}
		var commands [][]byte
		for _, p := range proposals {
			commands = append(commands, p.commands...)
		}
		future := g.raft.Apply(command.EncodeEntry(g.host.now(), commands), 0)
		go func() {
			answer(proposals, resultOf(future, len(commands)))
			<-g.inFlight
		}()
	}
}

func resultOf(future raft.ApplyFuture, commands int) applied {
	switch err := future.Error(); {
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return applied{err: ErrNotLeader}
	case err != nil:
		return applied{err: api.Unknown(err)}
	}
	result, _ := future.Response().(applied)
	if result.err != nil {
		return applied{err: api.Unknown(result.err)}
	}
	if len(result.outcomes) != commands {
		return applied{err: api.Unknown(errors.New("a snapshot overtook its entry"))}
	}
	return result
}

func answer(proposals []*proposal, result applied) {
	for _, p := range proposals {
		if result.err != nil {
			p.done <- result
			continue
		}
		n := len(p.commands)
		p.done <- applied{outcomes: result.outcomes[:n:n]}
		result.outcomes = result.outcomes[n:]
	}
}
