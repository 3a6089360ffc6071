// Package catalog gives the things in a schema the numbers that they are stored
// under. A number is never used twice, so a table that is dropped and made
// again starts empty, and its topic has a new identity.
package catalog

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/suggest"
	"example.com/seqstream/schema"
)

// ID numbers a table or a topic.
type ID uint32

// The topic that carries every record of a shard.
const (
	ChangesTopic      = "seqstream.changes"
	ChangesTopicID ID = 0
)

// Catalog is one version of the schema. It never changes once it is built.
type Catalog struct {
	Version uint64        `json:"version"`
	Schema  schema.Schema `json:"schema"`
	Tables  map[string]ID `json:"tables"`
	Topics  map[string]ID `json:"topics"`
	// LastID is the highest number given out so far.
	LastID ID `json:"lastId"`
}

// Table is a table with its numbers.
type Table struct {
	schema.Table
	Name string
	ID   ID
	// Topic means something only for a commitOrdered table.
	Topic ID
}

// Empty is the catalog of a new cluster.
func Empty() *Catalog {
	return &Catalog{Topics: map[string]ID{ChangesTopic: ChangesTopicID}}
}

// Table looks a table up by name.
func (c *Catalog) Table(name string) (Table, bool) {
	id, ok := c.Tables[name]
	return Table{c.Schema.Tables[name], name, id, c.Topics[name]}, ok
}

// TableNames returns the tables in order.
func (c *Catalog) TableNames() []string { return slices.Sorted(maps.Keys(c.Tables)) }

// SuggestTable returns a hint to follow the message that there is no such table.
func (c *Catalog) SuggestTable(name string) string {
	if len(c.Tables) == 0 {
		return "; apply a schema first"
	}
	return suggest.Closest(name, c.TableNames())
}

// TopicNames returns the topics in order.
func (c *Catalog) TopicNames() []string { return slices.Sorted(maps.Keys(c.Topics)) }

// Partitions returns how many partitions a topic has. Partition N is shard N.
func (c *Catalog) Partitions(topic string, shards int) int {
	if table, ok := c.Schema.Tables[topic]; ok && table.ShardBy == "" {
		return 1
	}
	return shards
}

// Next returns the version that follows c. New things get numbers above lastID,
// which also counts those spent on changes that were rolled back.
func (c *Catalog) Next(s schema.Schema, lastID ID) *Catalog {
	next := Empty()
	next.Version, next.Schema, next.Tables, next.LastID = c.Version+1, s, map[string]ID{}, lastID
	number := func(old ID, keep bool) ID {
		if keep {
			return old
		}
		next.LastID++
		return next.LastID
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tables)) {
		table := s.Tables[name]
		old, existed := c.Table(name)
		// Rows cannot move, so a table with a new placement is a new table.
		same := existed && old.ShardBy == table.ShardBy && old.Global == table.Global
		next.Tables[name] = number(old.ID, same)
		if table.CommitOrdered {
			next.Topics[name] = number(old.Topic, same && old.CommitOrdered)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Events)) {
		_, existed := c.Schema.Events[name]
		next.Topics[name] = number(c.Topics[name], existed)
	}
	return next
}

// Encode returns the catalog as JSON, the same text for the same catalog.
func (c *Catalog) Encode() (string, error) {
	text, err := json.Marshal(c, json.Deterministic(true))
	return string(text), err
}

// Decode reads what Encode wrote.
func Decode(text string) (*Catalog, error) {
	c := new(Catalog)
	return c, json.Unmarshal([]byte(text), c, json.RejectUnknownMembers(true))
}
