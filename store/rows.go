package store

import (
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/store/internal/kv"
)

// RowsRequest asks for live rows in the order of shard key and _id.
type RowsRequest struct {
	Table TableRef `json:"table"`
	// After is a record key, or empty for the start.
	After string `json:"after"`
	// The page ends once it has Limit rows or Bytes bytes.
	Limit int `json:"limit"`
	Bytes int `json:"bytes"`
	// Missing leaves out the rows that have a _commitSeq.
	Missing bool `json:"missing"`
}

// Rows returns a page, with the commit that it is exactly as of.
func (s *Shard) Rows(req RowsRequest) (api.Snapshot, error) {
	return read(s, func(r reader) (api.Snapshot, error) {
		page := api.Snapshot{CommitSeq: r.state.LastSeq}
		table, err := r.table(req.Table)
		if err != nil {
			return page, err
		} else if !table.CommitOrdered {
			return page, errNotCommitOrdered(table)
		}
		keys := kv.Prefix(rowPrefix(table.ID))
		if req.After != "" {
			keys.From += refOf(route.SplitRecordKey(table.Table, req.After)) + "\x00"
		}
		var kept int
		var scanned kv.Cost
		var last *row
		for key, stored := range r.view.Scan(keys) {
			if len(page.Rows) >= req.Limit || kept >= req.Bytes || scanned.Exceeds(kv.Cost{Bytes: limits.ScanBytes, Entries: limits.ScanRows}) {
				page.Next = new(route.RecordKey(table.Table, last.ShardKey, last.ID))
				break
			}
			last, scanned = decodeRow(r.view, key, stored), scanned.Plus(kv.Cost{Bytes: len(stored), Entries: 1})
			if last.live() && (!req.Missing || last.Commit == 0) {
				page.Rows = append(page.Rows, last.render(table))
				kept += len(stored)
			}
		}
		return page, nil
	})
}
