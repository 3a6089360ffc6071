package route

import (
	"strings"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/schema"
)

var (
	keyEscaper   = strings.NewReplacer("%", "%25", "/", "%2F")
	keyUnescaper = strings.NewReplacer("%25", "%", "%2F", "/")
)

// RecordKey returns the key of a row's records.
func RecordKey(table schema.Table, shardKey, id string) string {
	if table.ShardBy == "" || table.ShardBy == document.ID {
		return id
	}
	return keyEscaper.Replace(shardKey) + "/" + id
}

// SplitRecordKey undoes [RecordKey].
func SplitRecordKey(table schema.Table, key string) (shardKey, id string) {
	switch table.ShardBy {
	case "":
		return "", key
	case document.ID:
		return key, key
	}
	shardKey, id, _ = strings.Cut(key, "/")
	return keyUnescaper.Replace(shardKey), id
}

// NameOf returns the shard key and the _id of a document that the store has given.
func NameOf(table schema.Table, doc string) (shardKey, id string) {
	id = document.Field(doc, document.ID).Str
	shardKey, _ = KeyOf(table, id, doc) // it was checked when it was written
	return shardKey, id
}
