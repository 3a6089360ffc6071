package store

import (
	"encoding/binary"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/query"
	"example.com/seqstream/seq"
)

// Badger's keys. Numbers are big-endian, so that keys sort by them.
//
//	e ...                      package kv's own
//	f                          the format version
//	g shard                    the shard's current generation
//	d shard generation ...     the shard's own keys:
//	  s                        state
//	  c                        the active catalog
//	  p                        the catalog of the change in progress
//	  a                        the users and their grants
//	  k topic                  an ordinary topic
//	  l topic partition b      the first offset of a log that has been trimmed
//	  l topic partition g      the gaps that restores have left in a log
//	  l topic partition s base a segment of a log
//	  g ...                    consumer groups
//	  t table r ref            a row; a ref is its shard key and its id
//	  t table q entry          the ref of a row, by the commit that last wrote it
//	  t table i index entry    the ref of a row, in a declared index
//	  o k shardKey key         the outcome under an idempotency key
//	  o s session              the latest outcome of a session
//	  o p topic partition id   the latest batches of an idempotent producer
//	  x time outcomeKey        outcomes in order of expiry
//
// Texts and entries are encoded by package query. Every replica of a shard has
// the same keys of its own.
const (
	formatKey         = "f"
	stateKey          = "s"
	catalogKey        = "c"
	pendingCatalogKey = "p"
	accessKey         = "a"
	tablesPrefix      = "t"
	topicsPrefix      = "k"
	groupsPrefix      = "g"
	expiryPrefix      = "x"

	// shardPrefixBytes is what "d shard generation" adds to each key.
	shardPrefixBytes = 1 + 2 + 4
)

// present is the value of a key that only needs to exist.
const present = "\x01"

func uint32Key(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }
func int64Key(n int64) string   { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

// shardKey16 shifts shard numbers by one, to make room for the metadata group.
func shardKey16(shard int) string { return string(binary.BigEndian.AppendUint16(nil, uint16(shard+1))) }

func generationKey(shard int) string { return "g" + shardKey16(shard) }
func shardPrefix(shard int) string   { return "d" + shardKey16(shard) }

func generationPrefix(shard int, generation uint32) string {
	return shardPrefix(shard) + uint32Key(generation)
}

func topicKey(topic catalog.ID) string        { return topicsPrefix + uint32Key(uint32(topic)) }
func topicLogsPrefix(topic catalog.ID) string { return "l" + uint32Key(uint32(topic)) }

func logPrefix(id command.Log) string {
	return topicLogsPrefix(id.Topic) + uint32Key(uint32(id.Partition))
}
func logStartKey(id command.Log) string   { return logPrefix(id) + "b" }
func logGapsKey(id command.Log) string    { return logPrefix(id) + "g" }
func segmentPrefix(id command.Log) string { return logPrefix(id) + "s" }

func segmentKey(id command.Log, base int64) string { return segmentPrefix(id) + int64Key(base) }

func tablePrefix(table catalog.ID) string { return tablesPrefix + uint32Key(uint32(table)) }
func rowPrefix(table catalog.ID) string   { return tablePrefix(table) + "r" }

func indexPrefix(table catalog.ID, x *query.Index) string {
	switch x.Kind {
	case query.Primary:
		return rowPrefix(table)
	case query.Feed:
		return tablePrefix(table) + "q"
	default:
		return tablePrefix(table) + "i" + uint32Key(x.Number)
	}
}

func refOf(shardKey, id string) string {
	return string(query.AppendText(query.AppendText(make([]byte, 0, 64), shardKey), id))
}

func splitRef(ref string) (shardKey, id string) {
	shardKey, ref = query.CutText(ref)
	id, _ = query.CutText(ref)
	return shardKey, id
}

func idempotencyKey(scope, key string) string { return "ok" + refOf(scope, key) }
func sessionKey(session string) string        { return "os" + session }

func producerKey(id command.Log, producer int64) string {
	return "op" + logPrefix(id)[1:] + int64Key(producer)
}

func expiryKey(at seq.Timestamp, outcomeKey string) string {
	return expiryPrefix + int64Key(int64(at)) + outcomeKey
}

func outcomeKeyOf(expiry string) string { return expiry[len(expiryPrefix)+8:] }
