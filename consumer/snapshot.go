package consumer

// Each page of a snapshot is exactly as of one commit, and is delivered right after
// that commit. So a row never goes back in time, and the copy is consistent the
// moment that the last page is in.
//
// A checkpoint comes between reading a page and handling anything up to it. A process
// that has been expelled from its group is stopped there. So whatever it still
// handles is older than any page of its successor's.

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/schema"
)

const pageRows = 1000

// copy returns once the shard's snapshot, if it has one, is complete.
func (s *shard) copy(ctx context.Context) error {
	for stale := 0; s.at.copying; {
		page, err := s.readPage(ctx)
		if err == nil {
			err = s.catchUp(ctx, page)
		}
		if err == nil {
			err = s.deliver(ctx, page)
		}
		if err == nil && !s.at.copying {
			err = s.checkpoint(ctx, whilePassing)
		}
		if err == nil {
			stale = 0
		} else if stale++; !errors.Is(err, errStalePage) || stale >= s.Attempts {
			return err
		}
	}
	s.settle()
	return nil
}

// settle notes that the shard has no snapshot left. A group's positions show that
// by themselves.
func (s *shard) settle() {
	s.settling.Lock()
	last := s.unsettled[s.id] && len(s.unsettled) == 1
	delete(s.unsettled, s.id)
	if s.settling.Unlock(); last && s.Group == "" && s.OnConsistent != nil {
		s.OnConsistent()
	}
}

func (s *shard) catchUp(ctx context.Context, page Commit) error {
	if s.at.Seq > page.Seq {
		return &LostError{s.id, s.at}
	}
	err := s.checkpoint(ctx, whilePassing)
	for err == nil && s.at.Seq < page.Seq {
		if err = s.fill(ctx); err == nil {
			err = s.drain(ctx, page.Seq)
		}
		if err == nil && len(s.queue) > 0 && s.at.Seq < page.Seq { // a restore has lost the page's commit
			return errStalePage
		}
	}
	return err
}

// readPage leaves the position at the start of the next table after a table's last
// row. It looks for that table only then, so as not to miss a new one.
func (s *shard) readPage(ctx context.Context) (Commit, error) {
	page, name := Commit{Shard: s.id, Seq: s.at.Seq, Snapshot: true}, s.at.last.table
	if s.tables == nil && name != "" {
		if err := s.readTables(ctx); err != nil {
			return page, err
		}
	}
	if table := s.tables[name]; s.copies(name, table) {
		scan := client.SnapshotOptions{Shard: s.id, Limit: pageRows}
		if s.at.last.id != "" {
			scan.After = route.RecordKey(table, s.at.last.shardKey, s.at.last.id)
		}
		var got client.SnapshotPage[json.RawMessage]
		if err := s.retry(ctx, "read a snapshot", whilePassing, func() (err error) {
			got, err = client.Table[json.RawMessage](name).Snapshot(ctx, s.client, scan)
			return err
		}); err != nil {
			return page, err
		}
		page.Seq = got.CommitSeq
		for _, row := range got.Rows {
			shardKey, id := route.NameOf(table, string(row.Doc))
			page.Changes = append(page.Changes, Change{Table: name, Op: Copy, Key: route.RecordKey(table, shardKey, id), ShardKey: shardKey, ID: id, Value: row.Doc})
		}
		if got.Next != "" {
			shardKey, id := route.SplitRecordKey(table, got.Next)
			page.Position = copyingAt(page.Seq, s.at.began, rowName{name, shardKey, id})
			return page, nil
		}
	}
	page.Position = Position{Seq: page.Seq}
	err := s.readTables(ctx)
	for _, next := range slices.Sorted(maps.Keys(s.tables)) {
		if next > name && s.copies(next, s.tables[next]) {
			page.Position = copyingAt(page.Seq, s.at.began, rowName{table: next})
			break
		}
	}
	return page, err
}

func (s *shard) readTables(ctx context.Context) error {
	latest, err := s.readSchema(ctx)
	s.tables = latest.Tables
	return err
}

func (s *shard) copies(name string, table schema.Table) bool {
	return table.CommitOrdered && s.wants(name) && (table.ShardBy != "" || s.id == 0)
}
