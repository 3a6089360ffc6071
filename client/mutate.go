package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

// Mutate runs a transaction over the rows of one shard key, or of the unsharded
// tables if shardKey is empty. The function reads through tx, decides, and writes
// with [Tx.Write]. Its writes commit together if it returns nil.
//
// The transaction is serializable. If anything that the function read has changed
// by the end, or a row has appeared where it found none, it is run again, for up
// to the client's RetryFor. That holds also if it wrote nothing, returned an error
// or panicked: what comes out of Mutate never rests on a torn view. So it must have
// no effects but its writes; see [Client.Action] for those.
func (c *Client) Mutate(ctx context.Context, shardKey string, fn func(tx *Tx) error) (Commit, error) {
	for retry := (retrier{client: c}); ; {
		tx := c.newTx(ctx, shardKey)
		commit, overtaken, err := tx.run(ctx, fn)
		if !overtaken || !retry.pause(ctx, 0) {
			if overtaken && ctx.Err() != nil {
				err = &Error{Code: ErrConflict, Message: "the transaction was overtaken each time, until the call was given up", cause: ctx.Err()}
			}
			return commit, err
		}
	}
}

// MutateFor is [Client.Mutate] for a function with a result. Each [seq.Pending] in
// the result comes back as the commit's timestamp, in a copy of whatever holds it.
// The search does not follow a struct's unexported pointers, maps and interfaces.
func MutateFor[R any](ctx context.Context, c *Client, shardKey string, fn func(tx *Tx) (R, error)) (R, Commit, error) {
	var result, none R
	commit, err := c.Mutate(ctx, shardKey, func(tx *Tx) (err error) {
		result, err = fn(tx)
		return err
	})
	if err != nil {
		return none, commit, err
	}
	return resolve(result, commit.Ts), commit, nil
}

// run is one attempt.
func (tx *Tx) run(ctx context.Context, fn func(*Tx) error) (commit Commit, overtaken bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if _, reads := tx.end(); !errors.Is(tx.confirm(ctx, reads), ErrConflict) {
				panic(cause)
			}
			overtaken, err = true, errorf(ErrConflict, "the function panicked on rows that had changed")
		}
	}()
	failure := fn(tx)
	ops, reads := tx.end()
	if failure == nil {
		commit, failure = tx.client.Commit(ctx, Mutation{ShardKey: tx.shardKey, Ops: ops, wire: api.Mutation{Reads: reads}})
		// Bad input may come of a torn view, and be refused before any read is checked.
		if !slices.ContainsFunc(badInput, func(code Code) bool { return errors.Is(failure, code) }) {
			return commit, errors.Is(failure, ErrConflict), failure
		}
	}
	err = tx.confirm(ctx, reads)
	return Commit{}, errors.Is(err, ErrConflict), cmp.Or(err, failure)
}

var badInput = []Code{ErrInvalid, ErrCrossShard, ErrShardRequired, ErrTooLarge}

// confirm checks the reads of an attempt that will write nothing.
func (tx *Tx) confirm(ctx context.Context, reads api.Tokens) (err error) {
	if len(reads) > 0 {
		_, err = tx.client.Commit(ctx, Mutation{ShardKey: tx.shardKey, wire: api.Mutation{Reads: reads}})
	}
	return err
}

// Mutate runs a nested mutation, which shares the transaction's commit. If fn
// returns an error, or one of its writes is refused, those writes alone are undone
// and the error is returned. What it read still counts, since the caller may act
// on the error. Nothing else may use tx meanwhile.
func (tx *Tx) Mutate(ctx context.Context, fn func(tx *Tx) error) error {
	mark, kept := len(tx.written()), false
	defer func() {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if !kept {
			tx.ops = slices.Clip(tx.ops[:mark])
		}
	}()
	err := fn(tx)
	if err == nil {
		err = tx.try(ctx, mark)
	}
	kept = err == nil
	return err
}

// try has the shard evaluate the ops from mark on, with the earlier ones that can
// bear on them.
func (tx *Tx) try(ctx context.Context, mark int) error {
	ops := tx.written()
	if len(ops) == mark {
		return nil
	}
	size := 0
	for _, op := range ops {
		size += len(op.wire.Doc) + len(op.wire.Value)
	}
	if size > limits.MutationBytes || len(ops) > limits.MutationOps {
		return errorf(ErrTooLarge, "a transaction writes at most %d ops and %d bytes", limits.MutationOps, limits.MutationBytes)
	}
	rows, wholeTables := make(map[rowName]bool), make(map[string]bool)
	for _, op := range ops[mark:] {
		rows[op.row()], wholeTables[op.wire.Table] = true, tx.client.router.mayBeUnique(op.wire.Table)
	}
	_, err := tx.read(ctx, api.DraftRead{}, func(index int, op *Op) bool {
		return index >= mark || op.wire.Table != "" && (wholeTables[op.wire.Table] || rows[op.row()])
	})
	return err
}
