package schema

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/suggest"
)

// Table and event names are Kafka topic names. Only events may hold a dot, so
// that no table can collide with a topic that is derived from another.
var (
	tableName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	eventName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)
)

// Check reports everything that is wrong with the schema, a line for each.
func (s Schema) Check() error { return s.check(nil) }

// path is a place in a schema: the keys that lead to it.
type path []string

func (p path) at(keys ...string) path { return slices.Concat(p, keys) }

func (p path) String() string { return strings.Join(p, ".") }

// problems collects mistakes. lines, if known, gives the line of each path.
type problems struct {
	lines map[string]int
	found []error
}

func (p *problems) add(where path, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if len(where) > 0 {
		message = where.String() + ": " + message
	}
	for ; len(where) > 0; where = where[:len(where)-1] {
		if line, ok := p.lines[where.String()]; ok {
			message = fmt.Sprintf("line %d: %s", line, message)
			break
		}
	}
	p.found = append(p.found, errors.New(message))
}

func (p *problems) err() error {
	const most = 20
	if extra := len(p.found) - most; extra > 0 {
		return errors.Join(append(p.found[:most], fmt.Errorf("and %d more", extra))...)
	}
	return errors.Join(p.found...)
}

func (s Schema) check(lines map[string]int) error {
	p := &problems{lines: lines}
	if len(s.Tables)+len(s.Events) > limits.SchemaNames {
		p.add(nil, "a schema has at most %d tables and event topics", limits.SchemaNames)
	}
	p.checkRetention(nil, s.Retention)
	for _, name := range sortedNames(s.Tables) {
		where := path{"tables", name}
		p.checkName(where, name, tableName, "letters, digits, _ and -")
		p.checkTable(where, s.Tables[name])
		p.checkTopics(where, s.Tables[name], s.Retention)
	}
	for _, name := range sortedNames(s.Events) {
		where := path{"events", name}
		p.checkName(where, name, eventName, "letters, digits, _, - and .")
		p.checkRetention(where, s.Events[name].Retention)
		if _, taken := s.Tables[name]; taken {
			p.add(where, "a table has the same name")
		}
		if strings.HasPrefix(name, "seqstream.") || strings.HasSuffix(name, ".debezium") {
			p.add(where, "names that start with seqstream. or end with .debezium are reserved")
		}
	}
	if len(p.found) == 0 {
		p.checkStorable(s)
	}
	return p.err()
}

// checkStorable makes sure that every replica can read the schema back. Aliases
// can make it far larger than its file.
func (p *problems) checkStorable(s Schema) {
	stored, err := json.Marshal(s)
	if err == nil && len(stored) > limits.SchemaBytes {
		err = fmt.Errorf("as JSON it has %d bytes, and the limit is %d", len(stored), limits.SchemaBytes)
	}
	if err == nil {
		err = new(Schema).UnmarshalJSON(stored)
	}
	if err != nil {
		p.add(nil, "the schema cannot be stored: %v", err)
	}
}

func (p *problems) checkName(where path, name string, pattern *regexp.Regexp, alphabet string) {
	if len(name) > limits.NameBytes || !pattern.MatchString(name) {
		p.add(where, "a name starts with a letter and has up to %d %s", limits.NameBytes, alphabet)
	}
}

func (p *problems) checkTable(where path, t Table) {
	for _, name := range sortedNames(t.Fields) {
		if document.IsSystem(name) {
			p.add(where.at("fields", name), "the store sets this field; leave it out")
		}
	}
	if count := Object(t.Fields).count() - 1; count > limits.TableTypes {
		p.add(where.at("fields"), "a table has at most %d types, counting each field, element and member of a union; this has %d", limits.TableTypes, count)
		return
	}
	p.checkFields(where.at("fields"), t.Fields)
	if t.Global && t.CommitOrdered {
		p.add(where, "a global table is outside every shard's commit order, so it cannot be commitOrdered")
	}
	if t.Global && t.ShardBy != "" {
		p.add(where, "a global table is on no shard, so it cannot have shardBy")
	}
	if len(t.Indexes) > limits.Indexes {
		p.add(where.at("indexes"), "a table has at most %d indexes", limits.Indexes)
	}
	for _, name := range sortedNames(t.Indexes) {
		p.checkName(where.at("indexes", name), name, tableName, "letters, digits, _ and -")
		p.checkIndex(where.at("indexes", name), t, t.Indexes[name])
	}
	where = where.at("shardBy")
	switch field, declared := t.Fields[t.ShardBy]; {
	case t.ShardBy == "" || t.ShardBy == document.ID:
	case len(t.ShardBy) > limits.KeyBytes:
		p.add(where, "the name has at most %d bytes", limits.KeyBytes)
	case document.IsSystem(t.ShardBy):
		p.add(where, "of the store's own fields, only _id can be a shard key")
	case t.Fields == nil:
	case !declared:
		p.add(where, "there is no field %q%s", t.ShardBy, suggest.Closest(t.ShardBy, sortedNames(t.Fields)))
	case field.kind != kindString && field.kind != kindInt64:
		p.add(where, "field %q must be string or int64, not %s", t.ShardBy, field)
	}
}

func (p *problems) checkTopics(where path, t Table, defaults Retention) {
	p.checkRetention(where, t.Retention)
	if !t.CommitOrdered && (t.Debezium != nil || t.Compact || t.Retention != Retention{}) {
		p.add(where, "debezium, compact and the retention settings are for a table's topics, so they need commitOrdered: true")
	}
	if t.Debezium != nil && t.Debezium.Schema && t.Fields == nil {
		p.add(where.at("debezium"), "a Connect schema lists every column, so the table needs fields")
	}
	if t.Compact && cmp.Or(t.Max, defaults.Max, Forever) != Forever {
		p.add(where.at("compact"), "a compacted topic keeps records for good, so it cannot meet a maxRetention")
	}
}

func (p *problems) checkIndex(where path, t Table, x Index) {
	if len(x.Fields) < 1 || len(x.Fields) > limits.IndexFields {
		p.add(where, "an index has 1 to %d fields", limits.IndexFields)
		return
	}
	seen := make(map[string]bool)
	for _, field := range x.Fields {
		if len(field) > limits.KeyBytes {
			p.add(where, "a field's path has at most %d bytes", limits.KeyBytes)
			continue
		}
		canonical := document.JoinPath(document.SplitPath(field)...)
		if _, err := t.Kinds(field); err != nil {
			p.add(where, "%v", err)
		} else if seen[canonical] {
			p.add(where, "field %q is given twice", field)
		}
		seen[canonical] = true
	}
	if x.Unique && t.ShardBy != "" && !seen[document.JoinPath(t.ShardBy)] {
		p.add(where, "a unique index holds within one shard key, so it must include the shard field %q", t.ShardBy)
	}
}

func (p *problems) checkFields(where path, fields Fields) {
	for _, name := range sortedNames(fields) {
		if name == "" || len(name) > limits.NameBytes || !utf8.ValidString(name) {
			p.add(where.at(name), "a field name is 1 to %d bytes of UTF-8", limits.NameBytes)
		}
		p.checkType(where.at(name), fields[name])
	}
}

func (p *problems) checkType(where path, t Type) {
	switch {
	case t.kind == "":
		p.add(where, "the type is missing")
	case t.kind == kindLiteral && t.literal == "":
		p.add(where, "JSON cannot hold this literal")
	case t.kind == kindUnion && len(t.inner) == 0:
		p.add(where, "a union needs at least one member")
	case t.kind == kindUnion && t.offers(kindCommitTs) && (t.offers(kindString) || t.offers(kindBytes) || t.offers(kindAny)):
		p.add(where, "commitTs cannot share a union with string, bytes or any: in JSON they look alike")
	}
	for _, inner := range t.inner {
		p.checkType(where, inner)
	}
	p.checkFields(where.at("object"), t.fields)
}
