package store

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// reader is the shard between two mutations. It holds no lock.
type reader struct {
	view  *kv.View
	state state
}

func (s *Shard) read(use func(reader) error) error {
	s.mu.Lock()
	if err := s.failed(); err != nil {
		s.mu.Unlock()
		return err
	}
	r := reader{s.openView(s.active.Frozen()), s.state}
	s.mu.Unlock()
	err := use(r)
	if damage := r.view.Close(); damage != nil {
		return s.Fail(damage)
	}
	return err
}

// TableRef names a table as the routing node knows it.
type TableRef struct {
	Name string     `json:"name"`
	ID   catalog.ID `json:"id"`
}

// table refuses a table that is not the one that the request was routed by.
func (r reader) table(ref TableRef) (catalog.Table, error) {
	table, ok := r.state.active.Table(ref.Name)
	if !ok || table.ID != ref.ID {
		return table, api.Errorf(api.Unavailable, "table %q has just been changed", ref.Name)
	}
	return table, nil
}

// GetRequest asks for one document.
type GetRequest struct {
	Table          TableRef `json:"table"`
	ShardKey       string   `json:"shardKey"`
	ID             string   `json:"id"`
	IncludeDeleted bool     `json:"includeDeleted"`
}

// Get returns one document.
func (s *Shard) Get(req GetRequest) (doc jsontext.Value, err error) {
	err = s.read(func(r reader) error {
		table, err := r.table(req.Table)
		if err != nil {
			return err
		}
		found := readRow(r.view, rowKey(table.ID, req.ShardKey, req.ID))
		if !found.exists() || !found.live() && !req.IncludeDeleted {
			return api.Errorf(api.NotFound, "table %q has no row with _id %q", table.Name, req.ID)
		}
		doc = found.render(&table, req.ID)
		return nil
	})
	return doc, err
}

// ChangesRequest asks for the rows that were last written after a commit.
type ChangesRequest struct {
	Table TableRef `json:"table"`
	// ShardKey, if set, leaves out the rows of other keys.
	ShardKey string  `json:"shardKey"`
	After    seq.Seq `json:"after"`
	Limit    int     `json:"limit"`
}

// maxSkipped bounds the entries of other shard keys that one page looks at.
const maxSkipped = 100_000

// Changes returns a page of whole commits.
func (s *Shard) Changes(req ChangesRequest) (page api.Changes, err error) {
	err = s.read(func(r reader) error {
		table, err := r.table(req.Table)
		switch {
		case err != nil:
			return err
		case !table.CommitOrdered:
			return api.Errorf(api.Invalid, "table %q is not commitOrdered, so it has no changes to read", table.Name)
		case req.After > r.state.LastSeq:
			return api.Errorf(api.CursorLost, "the cursor is %d, but shard %d has only reached %d; is it from another shard or cluster?", req.After, s.id, r.state.LastSeq)
		}
		page = r.changes(&table, req)
		return nil
	})
	return page, err
}

func (r reader) changes(table *catalog.Table, req ChangesRequest) api.Changes {
	feed := kv.Prefix(feedPrefix(table.ID))
	feed.From = feedKey(table.ID, req.After+1, "")
	page := api.Changes{Cursor: req.After}
	var bytes, skipped int
	// The page as it was before the commit that is being read.
	whole := page
	for key, value := range r.view.Scan(feed) {
		commit, id := splitFeedKey(key)
		shardKey := value[len(present):]
		wanted := req.ShardKey == "" || req.ShardKey == shardKey
		if commit != page.Cursor {
			whole = page
			if wanted && len(page.Rows) >= req.Limit || bytes >= limits.PageBytes || skipped >= maxSkipped {
				whole.More = true
				return whole
			}
			page.Cursor = commit
		}
		if !wanted {
			skipped++
			continue
		}
		if len(page.Rows) >= req.Limit && len(whole.Rows) > 0 {
			whole.More = true
			return whole
		}
		found := readRow(r.view, rowKey(table.ID, shardKey, id))
		if found.commit != commit {
			r.view.Fail(key, errDanglingEntry)
			break
		}
		page.Rows = append(page.Rows, found.render(table, id))
		bytes += len(found.doc)
	}
	return page
}

var errDanglingEntry = errors.New("an index entry does not match its row")
