package client

import (
	"context"
	"slices"
	"sync"
)

// Action is the cluster as [Client.Action]'s function sees it. It is a [Reader],
// each of whose reads stands alone.
type Action struct {
	Reader
	client *Client

	mu      sync.Mutex
	commits []Commit
}

// Action runs work that has effects outside the cluster, such as charging a card.
// Unlike a transaction's, its function runs exactly once. Each of its writes
// commits at once and alone, with its own _commitSeq, and stays committed whatever
// follows.
//
// Action returns those commits, also with an error, so that the caller knows how
// far the work got. It refuses to run under a transaction's [Tx.Context], since a
// transaction may be run again.
func (c *Client) Action(ctx context.Context, fn func(a *Action) error) ([]Commit, error) {
	if ctx.Value(insideTx{}) != nil {
		return nil, errorf(ErrInvalid, "an action cannot run inside a transaction, which may be run again")
	}
	a := &Action{Reader: c, client: c}
	err := fn(a)
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.commits), err
}

// Write is [Client.Write].
func (a *Action) Write(ctx context.Context, shardKey string, ops ...Op) (Commit, error) {
	return a.note(a.client.Write(ctx, shardKey, ops...))
}

// Commit is [Client.Commit].
func (a *Action) Commit(ctx context.Context, m Mutation) (Commit, error) {
	return a.note(a.client.Commit(ctx, m))
}

// Mutate is [Client.Mutate]. Its function may be run again, and the action's not.
func (a *Action) Mutate(ctx context.Context, shardKey string, fn func(tx *Tx) error) (Commit, error) {
	return a.note(a.client.Mutate(ctx, shardKey, fn))
}

func (a *Action) note(commit Commit, err error) (Commit, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.commits = append(a.commits, commit)
	}
	return commit, err
}
