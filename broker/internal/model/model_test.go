package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"example.com/seqstream/client"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

const shards = 4

// A value is nil, a bool, a json.Number, a string, or an object of values.
type value = any

type row struct {
	key, id string
	doc     client.Fields
	commit  seq.Seq
	deleted bool
}

type rowName struct{ key, id string }

// model is one table, sharded by "k".
type model struct {
	table schema.Table
	rows  map[rowName]row
	seqs  [shards]seq.Seq
}

func (m *model) clone() *model { return &model{m.table, maps.Clone(m.rows), m.seqs} }

func (r row) field(path string) value {
	switch outer, inner, nested := strings.Cut(path, "."); {
	case path == "_id" && r.id != "":
		return r.id
	case path == "_commitSeq" && r.commit != 0:
		return json.Number(strconv.Itoa(int(r.commit)))
	case nested:
		object, _ := r.doc[outer].(map[string]value)
		return object[inner]
	default:
		return r.doc[path]
	}
}

func class(v value) int {
	switch v.(type) {
	case nil:
		return 0
	case bool:
		return 1
	case json.Number:
		return 2
	default:
		return 3
	}
}

func rational(v value) *big.Rat {
	n, _ := v.(json.Number)
	r, _ := new(big.Rat).SetString(cmp.Or(string(n), "0"))
	return r
}

func compare(a, b value) int {
	if class(a) != class(b) {
		return class(a) - class(b)
	}
	textA, _ := a.(string)
	textB, _ := b.(string)
	one := map[value]int{true: 1}
	return cmp.Or(one[a]-one[b], rational(a).Cmp(rational(b)), strings.Compare(textA, textB))
}

// condition is a where, both as the client sends it and as the model means it.
type condition struct {
	client.Where
	holds     func(row) bool
	usesSeq   bool
	described string
}

type op struct {
	kind, id string
	doc      client.Fields
	inc      int64
	unset    string
	when     *condition
}

// apply returns the model after a mutation, or its refusal.
func (m *model) apply(key string, ops []op) (*model, error) {
	next := m.clone()
	for _, o := range ops {
		if err := next.applyOne(key, o); err != nil {
			return m, err
		}
	}
	var changed []rowName
	for _, o := range ops {
		name := rowName{key, o.id}
		if (m.rows[name].doc != nil || next.rows[name].doc != nil) && !slices.Contains(changed, name) {
			changed = append(changed, name)
		}
	}
	var commit seq.Seq
	if shard := seq.ShardOf(key, shards); m.table.CommitOrdered {
		next.seqs[shard] += seq.Seq(len(changed))
		commit = next.seqs[shard]
	}
	for _, name := range changed {
		if r, ok := next.rows[name]; ok {
			r.commit = commit
			next.rows[name] = r
		}
	}
	if !next.isUnique() {
		return m, client.ErrExists
	}
	return next, nil
}

func (m *model) applyOne(key string, o op) error {
	name := rowName{key, o.id}
	r, exists := m.rows[name]
	live := exists && !r.deleted
	switch {
	case o.kind == "insert" && live:
		return client.ErrExists
	case !live && (o.kind == "insert" || o.kind == "upsert"):
		r = row{}
	case !live && (o.kind != "purge" || !exists):
		return client.ErrNotFound
	}
	if o.when != nil && !o.when.holds(r) {
		return client.ErrConditionFailed
	}
	doc := maps.Clone(o.doc)
	switch o.kind {
	case "patch":
		doc = maps.Clone(r.doc)
		maps.Copy(doc, o.doc)
		delete(doc, o.unset)
	case "delete":
		doc = r.doc
	case "purge":
		doc = client.Fields{"k": r.doc["k"]}
	}
	if o.inc != 0 {
		doc["count"] = json.Number(new(big.Rat).Add(rational(r.doc["count"]), big.NewRat(o.inc, 1)).FloatString(0))
	}
	r.key, r.id, r.doc, r.deleted = key, o.id, doc, o.kind == "delete" || o.kind == "purge"
	if m.rows[name] = r; r.deleted && !m.table.SoftDelete {
		delete(m.rows, name)
	}
	return nil
}

func (m *model) isUnique() bool {
	for _, index := range m.table.Indexes {
		for _, a := range m.rows {
			for _, b := range m.rows {
				differ := func(f string) bool { return a.field(f) == nil || compare(a.field(f), b.field(f)) != 0 }
				if index.Unique && a.id < b.id && !a.deleted && !b.deleted && !slices.ContainsFunc(index.Fields, differ) {
					return false
				}
			}
		}
	}
	return true
}

func (m *model) find(q client.Query, where condition) map[rowName]row {
	showDeleted := q.IncludeDeleted || where.usesSeq || slices.ContainsFunc(q.OrderBy, func(o client.Order) bool { return o.Field == "_commitSeq" })
	found := maps.Clone(m.rows)
	maps.DeleteFunc(found, func(_ rowName, r row) bool {
		return r.deleted && !showDeleted || q.ShardKey != "" && r.key != q.ShardKey || q.Shard != nil && seq.ShardOf(r.key, shards) != *q.Shard || !where.holds(r)
	})
	return found
}

func inOrder(orderBy []client.Order) func(a, b row) int {
	return func(a, b row) int {
		for _, order := range orderBy {
			if c := compare(a.field(order.Field), b.field(order.Field)); c != 0 && order.Descending {
				return -c
			} else if c != 0 {
				return c
			}
		}
		return 0
	}
}
