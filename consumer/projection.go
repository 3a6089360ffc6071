package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/seq"
)

// Projection writes what follows from commits back to seqstream, exactly once.
//
// One commit may bear on several shard keys, which no one mutation can span. So
// each key has a marker for each source shard, which its mutation advances. After a
// crash, the commit comes again, and only the keys that missed it take it.
type Projection struct {
	// Name is part of the markers' ids. It belongs to one Group or Store: to start
	// anew, choose another.
	Name string
	// Markers is a table with "shardBy: key" or, if Apply writes unsharded tables,
	// an unsharded one. Projections can share it.
	Markers string
	// Keys returns the shard keys that a change bears on, or "" for the unsharded
	// tables. It must give the same answer each time. It gets no republished row,
	// since that would count twice.
	Keys func(Change) ([]string, error)
	// Apply is a transaction on one key, as for [client.Client.Mutate]. The commit
	// has only the changes that bear on that key, and none of them is Early.
	Apply func(ctx context.Context, tx *client.Tx, key string, commit Commit) error
}

type marker struct {
	Key      string   `json:"key"`
	Position Position `json:"position"`
	// Snapshot is that of the commit that made the marker.
	Snapshot seq.Seq `json:"snapshot,omitzero"`
}

// keysAtOnce bounds one commit's transactions in flight.
const keysAtOnce = 32

// Handler returns the projection for [Run]. It writes through c.
func (p Projection) Handler(c *client.Client) Handler {
	return func(ctx context.Context, commit Commit) error {
		if p.Name == "" || p.Markers == "" || p.Keys == nil || p.Apply == nil {
			return ownError("a projection needs a Name, Markers, Keys and Apply")
		}
		if err := p.checkMarkers(ctx, c, commit); err != nil {
			return err
		}
		byKey := make(map[string][]Change)
		for _, change := range commit.Changes {
			if change.Table == p.Markers || change.Op == Read {
				continue
			}
			keys, err := p.Keys(change)
			if err != nil {
				return err
			}
			for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
				byKey[key] = append(byKey[key], change)
			}
		}
		var mutations errgroup.Group
		mutations.SetLimit(keysAtOnce)
		for key, changes := range byKey {
			part := commit
			part.Changes = changes
			mutations.Go(func() error {
				_, err := c.Mutate(ctx, key, func(tx *client.Tx) error { return p.advance(ctx, tx, key, part) })
				return err
			})
		}
		return mutations.Wait()
	}
}

func (p Projection) markerID(shard int) string { return fmt.Sprint(p.Name, "/", shard) }

// checkMarkers refuses to cross a gap that a marker lies in. Its key has taken commits
// that are lost, or that come again under new numbers and so would count twice.
func (p Projection) checkMarkers(ctx context.Context, c *client.Client, commit Commit) error {
	if len(commit.gaps) == 0 {
		return nil
	}
	for row, err := range client.Table[marker](p.Markers).All(ctx, c, client.Query{Where: client.Eq("_id", p.markerID(commit.Shard))}) {
		if err != nil {
			return err
		}
		if at := row.Doc.Position; slices.ContainsFunc(commit.gaps, func(g gap) bool { return g.from < at.offset() && at.offset() < g.to }) {
			return fmt.Errorf("%w: %w", ownError(fmt.Sprintf("the marker of projection %q for the key %q", p.Name, row.Doc.Key)), &LostError{commit.Shard, at})
		}
	}
	return nil
}

// advance keeps this true: the key reflects the rows that its marker covers, as of
// the marker's commit. After a crash, that may be more than the consumer knows of.
func (p Projection) advance(ctx context.Context, tx *client.Tx, key string, commit Commit) error {
	markers, id := client.Table[marker](p.Markers), p.markerID(commit.Shard)
	stored, err := markers.Get(ctx, tx, client.Key{ID: id})
	at := stored.Doc.Position
	if errors.Is(err, client.ErrNotFound) {
		at.copying, at.topic, stored.Doc.Snapshot = true, commit.Position.topic, commit.snapshot // it covers nothing
	} else if err != nil {
		return err
	}
	switch {
	case at.topic != commit.Position.topic:
		return ownError(fmt.Sprintf("projection %q has been fed from another topic; to start anew, give it another Name and empty its tables", p.Name))
	case commit.snapshot != 0 && commit.snapshot != stored.Doc.Snapshot:
		return ownError(fmt.Sprintf("projection %q has been fed before this snapshot began; to start anew, give it another Name and empty its tables", p.Name))
	case commit.Snapshot && commit.Seq < at.Seq:
		return errStalePage
	case !commit.Snapshot && commit.Seq <= at.Seq:
		return nil
	}
	commit.Changes = slices.DeleteFunc(slices.Clone(commit.Changes), func(c Change) bool {
		return commit.Snapshot && at.covers(&c) || c.Early && !at.covers(&c)
	})
	for i := range commit.Changes {
		commit.Changes[i].Early = false
	}
	if len(commit.Changes) > 0 {
		if err := p.Apply(ctx, tx, key, commit); err != nil {
			return err
		}
	}
	tx.Write(markers.Upsert(id, marker{key, at.furthest(commit.Position), stored.Doc.Snapshot}))
	return nil
}
