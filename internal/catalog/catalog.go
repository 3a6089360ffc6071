// Package catalog gives the things in a schema the numbers that they are stored
// under. A number is never used twice, so a table that is dropped and made
// again starts empty, and its topic has a new identity.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/debezium"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/schema"
)

// ID numbers a table, an index or a topic.
type ID uint32

// The topics that carry all of a shard: by record, and by commit.
const (
	ChangesTopic      = "seqstream.changes"
	ChangesTopicID ID = 0
	CommitsTopic      = "seqstream.commits"
)

// DebeziumSuffix makes a table's name that of its topic of envelopes.
const DebeziumSuffix = ".debezium"

// Catalog is one version of the schema. It never changes once it is built.
type Catalog struct {
	Version uint64        `json:"version"`
	Schema  schema.Schema `json:"schema"`
	Tables  map[string]ID `json:"tables"`
	Topics  map[string]ID `json:"topics"`
	// Indexes is by table, and then by index.
	Indexes map[string]map[string]ID `json:"indexes"`
	// Unsequenced marks the tables that may have rows from before commitOrdered.
	Unsequenced map[string]bool `json:"unsequenced"`
	// LastID is the highest number given out so far.
	LastID ID `json:"lastId"`

	tables   map[string]*Table
	policies map[ID]Policy
}

// Table is a table with its numbers.
type Table struct {
	schema.Table
	Name string
	ID   ID
	// Topic means something only for a commitOrdered table.
	Topic ID
	// Envelope is nil unless the table has DebeziumTopic.
	Envelope      *debezium.Envelope
	DebeziumTopic ID
	// Declared holds the schema's indexes, in order of name.
	Declared []*query.Index
	// Feed is kept up also while the table is not commitOrdered: its rows keep
	// their _commitSeq until they are next written.
	Feed *query.Index
}

// Searchable returns every index that a query can use.
func (t *Table) Searchable() []*query.Index {
	builtIn := []*query.Index{query.PrimaryOf(t.Table)}
	if t.CommitOrdered {
		builtIn = append(builtIn, t.Feed)
	}
	return append(builtIn, t.Declared...)
}

// Lacks returns those of other's declared indexes that t does not have.
func (t *Table) Lacks(other *Table) []*query.Index {
	return slices.DeleteFunc(slices.Clone(other.Declared), func(x *query.Index) bool {
		return slices.ContainsFunc(t.Declared, func(own *query.Index) bool { return own.Number == x.Number })
	})
}

// Empty is the catalog of a new cluster.
func Empty() *Catalog {
	c := &Catalog{Topics: map[string]ID{ChangesTopic: ChangesTopicID}}
	c.linkPolicies()
	return c
}

// Table looks a table up by name.
func (c *Catalog) Table(name string) (*Table, bool) {
	table, ok := c.tables[name]
	return table, ok
}

// link builds the tables that Table returns.
func (c *Catalog) link() error {
	c.tables = make(map[string]*Table)
	for name, id := range c.Tables {
		t := &Table{Table: c.Schema.Tables[name], Name: name, ID: id, Topic: c.Topics[name]}
		for _, index := range slices.Sorted(maps.Keys(t.Indexes)) {
			x, err := query.Declare(t.Table, index)
			if err != nil {
				return fmt.Errorf("table %q: %w", name, err)
			}
			x.Number, t.Declared = uint32(c.Indexes[name][index]), append(t.Declared, x)
		}
		if t.Debezium != nil {
			t.Envelope, t.DebeziumTopic = debezium.New(name, t.Table), c.Topics[name+DebeziumSuffix]
		}
		t.Feed, c.tables[name] = query.FeedOf(t.Table, c.Unsequenced[name]), t
	}
	c.linkPolicies()
	return nil
}

// TableNames returns the tables in order.
func (c *Catalog) TableNames() []string { return slices.Sorted(maps.Keys(c.Tables)) }

// TopicNames returns the topics in order.
func (c *Catalog) TopicNames() []string { return slices.Sorted(maps.Keys(c.Topics)) }

// Partitions returns how many partitions a topic has. Partition N is shard N.
func (c *Catalog) Partitions(topic string, shards int) int {
	if table, ok := c.Schema.Tables[strings.TrimSuffix(topic, DebeziumSuffix)]; ok && table.ShardBy == "" {
		return 1
	}
	return shards
}

// Next returns the version that follows c. New things get numbers above lastID,
// which also counts those spent on changes that were rolled back.
func (c *Catalog) Next(s schema.Schema, lastID ID) (*Catalog, error) {
	next := Empty()
	next.Version, next.Schema, next.LastID = c.Version+1, s, lastID
	next.Tables, next.Indexes, next.Unsequenced = map[string]ID{}, map[string]map[string]ID{}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.Tables)) {
		if err := next.add(name, c); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Events)) {
		_, existed := c.Schema.Events[name]
		next.Topics[name] = next.number(c.Topics[name], existed)
	}
	if s.CommitsTopic {
		next.Topics[CommitsTopic] = next.number(c.Topics[CommitsTopic], c.Schema.CommitsTopic)
	}
	return next, next.link()
}

func (c *Catalog) number(old ID, keep bool) ID {
	if keep {
		return old
	}
	c.LastID++
	return c.LastID
}

// add numbers a table of c's schema, and its topic and indexes.
func (c *Catalog) add(name string, previous *Catalog) error {
	table := c.Schema.Tables[name]
	// Rows cannot move, so a table with a new placement is a new table.
	old, same := previous.Table(name)
	if same = same && old.ShardBy == table.ShardBy && old.Global == table.Global; !same {
		old = new(Table)
	}
	c.Tables[name], c.Indexes[name] = c.number(old.ID, same), map[string]ID{}
	if table.CommitOrdered {
		c.Topics[name] = c.number(old.Topic, old.CommitOrdered)
		c.Unsequenced[name] = same && (!old.CommitOrdered || old.Feed.Partial)
	}
	if table.Debezium != nil {
		c.Topics[name+DebeziumSuffix] = c.number(old.DebeziumTopic, old.Debezium != nil)
	}
	for _, index := range slices.Sorted(maps.Keys(table.Indexes)) {
		x, err := query.Declare(table, index)
		if err != nil {
			return err
		}
		kept := slices.ContainsFunc(old.Declared, func(had *query.Index) bool { return had.Name == index && had.SameAs(x) })
		c.Indexes[name][index] = c.number(previous.Indexes[name][index], kept)
	}
	return nil
}

// Encode returns the catalog as JSON, the same text for the same catalog.
func (c *Catalog) Encode() (string, error) {
	text, err := json.Marshal(c, json.Deterministic(true))
	return string(text), err
}

// Decode reads what Encode wrote.
func Decode(text string) (*Catalog, error) {
	c := new(Catalog)
	return c, c.UnmarshalJSON([]byte(text))
}

// UnmarshalJSON also builds what is derived from the fields.
func (c *Catalog) UnmarshalJSON(text []byte) error {
	type fields Catalog
	if err := json.Unmarshal(text, (*fields)(c), json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	return c.link()
}
