// Package route decides which shard a request belongs to. The node and the
// client share it, so that they cannot disagree.
package route

import (
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/schema"
	"example.com/seqstream/seq"
)

// Meta is the number of the metadata group, which holds the global tables.
const Meta = -1

// Placement is where a table keeps its rows. The values are stored.
type Placement byte

// The placements.
const (
	Unsharded Placement = iota
	Sharded
	Global
)

func (p Placement) String() string { return [...]string{"unsharded", "sharded", "global"}[p] }

// PlacementOf returns where t keeps its rows.
func PlacementOf(t schema.Table) Placement {
	switch {
	case t.Global:
		return Global
	case t.ShardBy != "":
		return Sharded
	default:
		return Unsharded
	}
}

// Scope is the set of rows that one mutation may touch.
type Scope struct {
	Placement Placement
	// Key is the shard key, and is empty unless Placement is Sharded.
	Key string
}

// IsValid reports whether s has a key just if it needs one, and then a legal one.
func (s Scope) IsValid() bool {
	if s.Placement == Sharded {
		return CheckKey("it", s.Key) == nil
	}
	return s.Placement <= Global && s.Key == ""
}

func (s Scope) String() string {
	if s.Placement == Sharded {
		return fmt.Sprintf("the rows of shard key %q", s.Key)
	}
	return s.Placement.String() + " tables"
}

// Shard returns the group that holds the scope's rows.
func (s Scope) Shard(shards int) int {
	switch s.Placement {
	case Global:
		return Meta
	case Sharded:
		return seq.ShardOf(s.Key, shards)
	default:
		return 0
	}
}

// Finder works out a request's scope from the rows that it names.
type Finder struct {
	scope Scope
	// fixedBy says what settled the placement, for error messages.
	fixedBy string
}

// NewFinder starts from a request's shardKey, which may be empty.
func NewFinder(shardKey string) Finder {
	if shardKey == "" {
		return Finder{}
	}
	return Finder{Scope{Sharded, shardKey}, "the request has a shardKey"}
}

// FinderAfter starts from what a transaction has read.
func FinderAfter(read Scope) Finder { return Finder{read, "the transaction reads " + read.String()} }

// Add narrows the scope by one row. Its id and doc may be empty.
func (f *Finder) Add(table schema.Table, id, doc string) *api.Error {
	placement := PlacementOf(table)
	if f.fixedBy == "" {
		f.scope.Placement, f.fixedBy = placement, "an earlier one is of another kind"
	}
	if placement != f.scope.Placement {
		return api.Errorf(api.CrossShard, "the table is %s, but %s; sharded, unsharded and global tables cannot mix", placement, f.fixedBy)
	}
	key, err := KeyOf(table, id, doc)
	switch {
	case err != nil || key == "":
		return err
	case f.scope.Key == "":
		f.scope.Key = key
	case f.scope.Key != key:
		return Mismatch(table, key, f.scope.Key)
	}
	return nil
}

// Scope returns what is known so far. A sharded scope may still lack its key.
func (f *Finder) Scope() Scope { return f.scope }

// Mismatch is the error for a row whose shard key is not its mutation's.
func Mismatch(table schema.Table, have, want string) *api.Error {
	return api.Errorf(api.CrossShard, "field %q is %q, but the shard key is %q; a mutation has one shard key, and a row's never changes",
		table.ShardBy, have, want)
}

// KeyOf returns the shard key that a row's id or resolved document shows, or
// nothing if they show none.
func KeyOf(table schema.Table, id, doc string) (string, *api.Error) {
	switch table.ShardBy {
	case "":
		return "", nil
	case document.ID:
		return id, nil
	}
	value := document.Field(doc, table.ShardBy)
	if !value.Exists() {
		return "", nil
	}
	if value.Type == gjson.String {
		if bad := CheckKey("it", value.Str); bad != nil {
			return "", api.Errorf(bad.Code, "shard field %q: %s", table.ShardBy, bad.Message)
		}
		return value.Str, nil
	}
	n, err := strconv.ParseInt(value.Raw, 10, 64)
	if err != nil {
		return "", api.Errorf(api.Invalid, "shard field %q must be string or int64, not %s", table.ShardBy, document.Describe(value.Raw))
	}
	return strconv.FormatInt(n, 10), nil
}

// CheckKey checks an _id, a shard key or an idempotency key.
func CheckKey(what, key string) *api.Error {
	switch {
	case key == "":
		return api.Errorf(api.Invalid, "%s is empty", what)
	case len(key) > limits.KeyBytes:
		return api.Errorf(api.TooLarge, "%s has %d bytes; the limit is %d", what, len(key), limits.KeyBytes)
	case !utf8.ValidString(key):
		return api.Errorf(api.Invalid, "%s is not valid UTF-8", what)
	}
	return nil
}
