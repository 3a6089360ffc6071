package gateway

// Each user has the part of the schema on which it has some grant. It sees that part, and
// what it applies replaces that part alone.

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/schema"
)

func (r *request) showSchema() (api.Schema, error) {
	err := r.cluster.Refresh(r.Context())
	c := r.cluster.Catalog()
	return r.visible(api.Schema{Version: c.Version, Schema: c.Schema, Warnings: c.Schema.Advise(c.Schema), Change: r.cluster.Progress()}), err
}

func (r *request) visible(whole api.Schema) api.Schema {
	rights, part := r.login.Rights(), whole
	hides := func(table string) bool { return !rights.May(access.See, api.OnTable, table) }
	part.Schema.Tables, part.Schema.Events = maps.Clone(whole.Schema.Tables), maps.Clone(whole.Schema.Events)
	maps.DeleteFunc(part.Schema.Tables, func(name string, _ schema.Table) bool { return hides(name) })
	maps.DeleteFunc(part.Schema.Events, func(name string, _ schema.Event) bool { return !rights.May(access.See, api.OnTopic, name) })
	part.Warnings = slices.DeleteFunc(part.Warnings, func(w schema.Warning) bool { return hides(w.Table) })
	if part.Change != nil {
		part.Change.Indexes = slices.DeleteFunc(part.Change.Indexes, func(index string) bool {
			table, _, _ := strings.Cut(index, ".")
			return hides(table)
		})
	}
	return part
}

func (r *request) applySchema() (api.Schema, error) {
	p := r.params("force", "ifVersion")
	change := cluster.SchemaChange{Force: p.flag("force"), IfVersion: p.number("ifVersion", cluster.AnyVersion, 0, math.MaxInt64)}
	if p.err != nil {
		return api.Schema{}, p.err
	}
	body, err := r.body(schemaBody)
	if err != nil {
		return api.Schema{}, err
	}
	switch change.Schema, err = schema.Parse(body); {
	case err != nil:
		return api.Schema{}, api.Errorf(api.Invalid, "%v", err)
	case !r.login.Rights().IsAdmin():
		if err := r.complete(&change); err != nil {
			return api.Schema{}, err
		}
	}
	applied, err := r.cluster.ApplySchema(r.Context(), change)
	return r.visible(applied), err
}

// complete makes a user's part into a whole schema, for the one version that it was
// compared with.
func (r *request) complete(change *cluster.SchemaChange) error {
	if err := r.cluster.Refresh(r.Context()); err != nil {
		return err
	}
	c, rights, next := r.cluster.Catalog(), r.login.Rights(), &change.Schema
	if change.IfVersion != cluster.AnyVersion && uint64(change.IfVersion) != c.Version {
		return api.Errorf(api.Conflict, "the schema is at version %d, not %d", c.Version, change.IfVersion)
	}
	change.IfVersion = int64(c.Version)
	if refusal := completeEach(rights, api.OnTable, c.Schema.Tables, &next.Tables); refusal != nil {
		return refusal
	}
	if refusal := completeEach(rights, api.OnTopic, c.Schema.Events, &next.Events); refusal != nil {
		return refusal
	}
	settings := *next
	if settings.Tables, settings.Events = c.Schema.Tables, c.Schema.Events; !reflect.DeepEqual(settings, c.Schema) {
		return api.Errorf(api.Forbidden, "only an admin of the cluster changes the settings at the schema's top level; keep them as seqstream schema show has them")
	}
	if err := next.Check(); err != nil {
		return api.Errorf(api.Invalid, "%v", err)
	}
	return nil
}

// completeEach needs admin on whatever is added, changed or dropped.
func completeEach[T schema.Table | schema.Event](rights access.Rights, kind api.Kind, current map[string]T, next *map[string]T) *api.Error {
	for _, name := range slices.Sorted(maps.Keys(*next)) {
		if was, exists := current[name]; exists && rights.May(access.See, kind, name) && reflect.DeepEqual(was, (*next)[name]) {
			continue
		}
		if refusal := rights.Check(api.Admin, kind, name); refusal != nil {
			return refusal
		}
	}
	for _, name := range slices.Sorted(maps.Keys(current)) {
		switch _, kept := (*next)[name]; {
		case kept || rights.May(api.Admin, kind, name):
		case rights.May(access.See, kind, name):
			return api.Errorf(api.Forbidden, "the schema leaves out %s %q, and to drop it takes admin on it", kind, name)
		case *next == nil:
			*next = map[string]T{name: current[name]}
		default:
			(*next)[name] = current[name]
		}
	}
	return nil
}
