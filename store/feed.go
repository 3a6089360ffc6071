package store

import (
	"iter"
	"slices"
	"strings"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// ChangesRequest asks for the rows that were last written after a commit.
type ChangesRequest struct {
	Table TableRef `json:"table"`
	// ShardKey, if set, leaves out the rows of other keys.
	ShardKey string  `json:"shardKey"`
	After    seq.Seq `json:"after"`
	Limit    int     `json:"limit"`
	Room     Room    `json:"room,omitzero"`
}

// Changes returns a page of whole commits.
func (s *Shard) Changes(req ChangesRequest) (api.Changes, error) {
	return read(s, func(r reader) (api.Changes, error) {
		table, err := r.table(req.Table)
		switch gap, lost := r.state.Gaps.Around(int64(req.After)); {
		case err != nil:
			return api.Changes{}, err
		case !table.CommitOrdered:
			return api.Changes{}, errNotCommitOrdered(table)
		case lost:
			return api.Changes{}, errLostCursor(gap)
		case req.After > r.state.LastSeq:
			return api.Changes{}, api.Errorf(api.CursorLost, "the cursor is %d, but shard %d has only reached %d; is it from another shard or cluster?", req.After, s.id, r.state.LastSeq)
		}
		return r.changes(table, req)
	})
}

func errNotCommitOrdered(table *catalog.Table) *api.Error {
	return api.Errorf(api.Invalid, "table %q is not commitOrdered, so it has no changes to read", table.Name)
}

func (r reader) changes(table *catalog.Table, req ChangesRequest) (api.Changes, error) {
	page := api.Changes{Cursor: req.After}
	var bytes, held, skipped int
	// The page as it was before the commit that is being read.
	whole := page
	for entry, ref := range r.merged(feedPrefixes(table, req.ShardKey), query.CommitsAfter(req.After)) {
		commit := query.CommitOf(entry)
		shardKey, _ := query.CutText(ref)
		wanted := req.ShardKey == "" || req.ShardKey == shardKey
		if commit != page.Cursor {
			whole = page
			if wanted && len(page.Rows) >= req.Limit || bytes >= limits.PageBytes || skipped >= limits.ScanRows {
				whole.More = true
				return whole, nil
			}
			page.Cursor = commit
		}
		if !wanted {
			skipped++
			continue
		}
		if len(page.Rows) >= req.Limit && len(whole.Rows) > 0 {
			whole.More = true
			return whole, nil
		}
		found := r.indexed(table, ref)
		page.Rows = append(page.Rows, found.render(table))
		bytes, held = bytes+len(found.Doc), held+len(page.Rows[len(page.Rows)-1])
		if err := req.Room.Check(held); err != nil {
			return api.Changes{}, err
		}
	}
	return page, nil
}

// feedPrefixes returns where to find entries that go on with (_commitSeq, _id):
// those of the shard key alone if an index has them so, and else the whole shard's.
func feedPrefixes(table *catalog.Table, shardKey string) (prefixes []string) {
	at := slices.IndexFunc(table.Declared, func(x *query.Index) bool { return x.FeedsKeys(table.Table) })
	if shardKey == "" || at < 0 {
		return []string{indexPrefix(table.ID, table.Feed)}
	}
	index := indexPrefix(table.ID, table.Declared[at])
	for _, value := range query.KeyValues(shardKey) {
		prefixes = append(prefixes, index+query.Live+value, index+query.Deleted+value)
	}
	return prefixes
}

// merged yields the same range under each prefix as one, without the prefixes.
func (r reader) merged(prefixes []string, keys query.Range) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		other, stop := func() (_, _ string, ok bool) { return }, func() {}
		if len(prefixes) > 1 {
			other, stop = iter.Pull2(r.merged(prefixes[1:], keys))
		}
		defer stop()
		otherKey, otherValue, more := other()
		catchUp := func(until string) bool {
			for ; more && otherKey < until; otherKey, otherValue, more = other() {
				if !yield(otherKey, otherValue) {
					return false
				}
			}
			return true
		}
		for key, value := range r.view.Scan(kv.Range{From: prefixes[0] + keys.From, To: prefixes[0] + keys.To}) {
			if key = strings.TrimPrefix(key, prefixes[0]); !catchUp(key) || !yield(key, value) {
				return
			}
		}
		catchUp(keys.To)
	}
}
