package model

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"example.com/seqstream/client"
	"example.com/seqstream/schema"
)

// The keys include two on one shard, and one that is also written as a number.
var (
	keys   = []string{"a", "b", "c", "42"}
	ids    = []string{"1", "10", "2", "a", "a\x00", "ab", "b", "é"}
	values = []value{
		nil, false, true, "", "x", "x\x00", "xy", "y",
		json.Number("0"), json.Number("1"), json.Number("1.0"), json.Number("-1"), json.Number("-10"), json.Number("-0.5"), json.Number("10"),
		json.Number("1e200"), json.Number("1e-200"), json.Number("9007199254740992"), json.Number("9007199254740993"),
	}
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) fields(withSeq bool, most int) []string {
	fields := []string{"k", "x", "y", "o.z", "count", "_id"}
	if withSeq {
		fields = append(fields, "_commitSeq")
	}
	d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return fields[:d.IntN(most+1)]
}

func (d dice) table(previous schema.Table) schema.Table {
	t := schema.Table{ShardBy: "k", CommitOrdered: previous.CommitOrdered || d.oneIn(3), SoftDelete: !d.oneIn(3), Indexes: map[string]schema.Index{}}
	for _, name := range []string{"p", "q", "r", "s"} {
		index, kept := previous.Indexes[name]
		if !kept || d.oneIn(2) {
			index = schema.Index{Fields: d.fields(t.CommitOrdered, 3)}
			if !slices.Contains(index.Fields, "k") && d.oneIn(2) {
				index.Fields, index.Unique = slices.Insert(index.Fields, 0, "k"), len(index.Fields) > 0 && d.oneIn(3)
			}
		}
		if len(index.Fields) > 0 {
			t.Indexes[name] = index
		}
	}
	if t.CommitOrdered && d.oneIn(2) {
		t.Indexes["feed"] = schema.Index{Fields: []string{"k", "_commitSeq"}}
	}
	return t
}

func (d dice) operand(field string) value {
	switch field {
	case "_id":
		return pick(d, ids...)
	case "k":
		return pick[value](d, "a", "b", "c", "42", json.Number("42"))
	case "_commitSeq", "count":
		return json.Number(fmt.Sprint(d.IntN(1 << d.IntN(9))))
	}
	return pick(d, values...)
}

func (d dice) condition(withSeq bool, depth int) condition {
	fields := d.fields(withSeq, 6)
	if depth > 0 && d.oneIn(2) || len(fields) == 0 {
		return d.combination(withSeq, depth)
	}
	field, operator := fields[0], pick(d, "eq", "eq", "in", "ne", "gt", "gte", "lt", "lte")
	operands := []value{d.operand(field), d.operand(field), d.operand(field)}
	if operands[0] == nil && operator != "ne" && operator != "in" {
		operator = "eq"
	}
	c := condition{usesSeq: field == "_commitSeq", described: fmt.Sprintf("%s %s %#v", field, operator, operands)}
	c.Where = map[string]func(string, value) client.Where{
		"eq": client.Eq[value], "ne": client.Ne[value], "gt": client.Gt[value], "gte": client.Gte[value], "lt": client.Lt[value], "lte": client.Lte[value],
		"in": func(string, value) client.Where { return client.In(field, operands...) },
	}[operator](field, operands[0])
	c.holds = func(r row) bool {
		order, alike := compare(r.field(field), operands[0]), class(r.field(field)) == class(operands[0])
		return map[string]bool{
			"eq": order == 0, "ne": order != 0, "gt": alike && order > 0, "gte": alike && order >= 0, "lt": alike && order < 0, "lte": alike && order <= 0,
			"in": slices.ContainsFunc(operands, func(v value) bool { return compare(r.field(field), v) == 0 }),
		}[operator]
	}
	return c
}

func (d dice) combination(withSeq bool, depth int) (c condition) {
	var parts []condition
	var wheres []client.Where
	for range d.IntN(4) * min(depth, 1) {
		part := d.condition(withSeq, depth-1)
		parts, wheres, c.usesSeq, c.described = append(parts, part), append(wheres, part.Where), c.usesSeq || part.usesSeq, c.described+"("+part.described+")"
	}
	if len(parts) > 0 && d.oneIn(2) {
		c.Where, c.described = client.Or(wheres...), "or"+c.described
		c.holds = func(r row) bool { return slices.ContainsFunc(parts, func(p condition) bool { return p.holds(r) }) }
		return c
	}
	c.Where, c.described = client.And(wheres...), "and"+c.described
	c.holds = func(r row) bool { return !slices.ContainsFunc(parts, func(p condition) bool { return !p.holds(r) }) }
	return c
}

func (d dice) ops(key string, withSeq bool) []op {
	ops := make([]op, 1+d.IntN(3))
	for i := range ops {
		o := op{kind: pick(d, "upsert", "upsert", "upsert", "insert", "patch", "patch", "replace", "delete", "purge"), id: pick(d, ids...), doc: client.Fields{"k": key}}
		if key == "42" && d.oneIn(2) {
			o.doc["k"] = json.Number(key)
		}
		for _, field := range []string{"x", "y"} {
			if !d.oneIn(4) {
				o.doc[field] = pick(d, values...)
			}
		}
		if d.oneIn(2) {
			o.doc["o"] = map[string]value{"z": pick(d, values...)}
		} else if o.kind == "patch" && d.oneIn(2) {
			o.unset = "o"
		}
		if o.kind == "patch" || o.kind == "upsert" {
			o.inc = d.Int64N(4)
		}
		if o.kind != "insert" && d.oneIn(5) {
			o.when = new(d.condition(withSeq, 1))
		}
		ops[i] = o
	}
	return ops
}

const table = client.Table[client.Fields]("t")

func wire(ops []op) (out []client.Op) {
	for _, o := range ops {
		next := map[string]client.Op{
			"insert": table.Insert(o.id, o.doc), "upsert": table.Upsert(o.id, o.doc), "replace": table.Replace(o.id, o.doc),
			"patch": table.Patch(o.id, o.doc), "delete": table.Delete(o.id), "purge": table.Purge(o.id),
		}[o.kind]
		if o.inc != 0 {
			next = next.Inc("count", o.inc)
		}
		if o.unset != "" {
			next = next.Unset(o.unset)
		}
		if o.when != nil {
			next = next.If(o.when.Where)
		}
		out = append(out, next)
	}
	return out
}
