package store

import (
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/store/internal/kv"
)

// reader is the shard between two mutations. It holds no lock.
type reader struct {
	view  *kv.View
	state state
}

func read[T any](s *Shard, use func(reader) (T, error)) (result T, err error) {
	s.mu.Lock()
	if err := s.failed(); err != nil {
		s.mu.Unlock()
		return result, err
	}
	r := reader{s.openView(s.active.Frozen()), s.state}
	s.mu.Unlock()
	// A read changes nothing, so unlike apply it can fail alone.
	defer func() {
		if cause := recover(); cause != nil {
			s.db.options.Log.Error("a read failed", "shard", s.id, "error", panicked(cause))
			err = api.Errorf(api.Internal, "a bug stopped the read; the log of the shard's leader has the details")
		}
		if damage := r.view.Close(); damage != nil {
			err = s.Fail(damage)
		}
	}()
	return use(r)
}

// TableRef names a table as the routing node knows it.
type TableRef struct {
	Name string     `json:"name"`
	ID   catalog.ID `json:"id"`
}

// table refuses a table that is not the one that the request was routed by.
func (r reader) table(ref TableRef) (*catalog.Table, error) {
	table, ok := r.state.active.Table(ref.Name)
	if !ok || table.ID != ref.ID {
		return nil, api.Errorf(api.Unavailable, "table %q has just been changed", ref.Name)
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
func (s *Shard) Get(req GetRequest) (jsontext.Value, error) { return read(s, req.run) }

func (req *GetRequest) run(r reader) (jsontext.Value, error) {
	table, err := r.table(req.Table)
	if err != nil {
		return nil, err
	}
	found := readRow(r.view, table.ID, refOf(req.ShardKey, req.ID))
	if !found.exists() || !found.live() && !req.IncludeDeleted {
		return nil, api.Errorf(api.NotFound, "table %q has no row with _id %q", table.Name, req.ID)
	}
	return found.render(table), nil
}

// indexed returns the row that an index entry names.
func (r reader) indexed(table *catalog.Table, ref string) *row {
	found := readRow(r.view, table.ID, ref)
	if !found.exists() {
		r.view.Fail(rowPrefix(table.ID)+ref, errDanglingEntry)
		found.Doc = "{}" // no one sees it: the view has failed
	}
	return found
}
