package gateway

import (
	"cmp"
	"slices"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/ids"
	"example.com/seqstream/internal/route"
	"example.com/seqstream/seq"
)

// route gives m its scope, its shard and its generated ids.
func (r *request) route(c *catalog.Catalog, shardKey string, m *compiled) *api.Error {
	finder, shards := route.NewFinder(shardKey), r.cluster.Shards()
	if m.readScope != nil {
		if shardKey != "" && shardKey != m.readScope.Key {
			return api.Errorf(api.CrossShard, "the shard key is %q, but the transaction reads %s", shardKey, m.readScope)
		}
		finder = route.FinderAfter(*m.readScope)
	}
	keyIsGenerated := false
	for i := range m.Ops {
		op := &m.Ops[i]
		if op.Kind == command.Publish {
			continue
		}
		table, ok := c.Table(op.Target)
		if !ok {
			return op.Blame(i, api.Errorf(api.Invalid, "the schema has no such table%s", r.suggestTable(c, op.Target)))
		}
		if op.Generated {
			op.ID = ids.Next()
		}
		if op.Generated && table.ShardBy == document.ID {
			if finder.Scope().Key != "" {
				return op.Blame(i, api.Errorf(api.CrossShard, "the table is sharded by _id, so a generated id would be a second shard key; give the id"))
			}
			keyIsGenerated = true
			// A retry draws a new id, and must still meet the first attempt's outcome.
			for retry := cmp.Or(m.IdempotencyKey, m.Session.ID); retry != "" && seq.ShardOf(op.ID, shards) != seq.ShardOf(retry, shards); {
				op.ID = ids.Next()
			}
		}
		if bad := finder.Add(table.Table, op.ID, document.Resolve(op.Doc, document.Placeholder)); bad != nil {
			return op.Blame(i, bad)
		}
	}
	m.Scope = finder.Scope()
	if m.shard, m.IdempotencyScope = m.Scope.Shard(shards), m.Scope.Key; keyIsGenerated {
		m.IdempotencyScope = ""
	}
	return m.checkScope(c)
}

func (m *compiled) checkScope(c *catalog.Catalog) *api.Error {
	switch publish := slices.IndexFunc(m.Ops, func(op command.Op) bool { return op.Kind == command.Publish }); {
	case m.Scope.Placement == route.Global && publish >= 0:
		return m.Ops[publish].Blame(publish, api.Errorf(api.CrossShard, "a mutation of global tables is on no shard, so it cannot publish"))
	case m.Scope.Placement == route.Sharded && m.Scope.Key == "":
		first := slices.IndexFunc(m.Ops, func(op command.Op) bool { return op.Kind != command.Publish })
		field := c.Schema.Tables[m.Ops[first].Target].ShardBy
		return m.Ops[first].Blame(first, api.Errorf(api.ShardRequired, "the table is sharded by %q; give that field, or its value as the mutation's shardKey", field))
	}
	return nil
}
