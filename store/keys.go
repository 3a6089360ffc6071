package store

import (
	"encoding/binary"
	"strings"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/seq"
)

// Badger's keys. Numbers are big-endian, so that keys sort by them.
//
//	f                          the format version
//	g shard                    the shard's current generation
//	d shard generation ...     the shard's own keys:
//	  s                        state
//	  c                        the active catalog
//	  p                        the catalog of the change in progress
//	  l topic base             a segment of a partition log
//	  t table r shardKey id    a row
//	  t table q commitSeq id   the shard key of the row last written by a commit
//	  o k shardKey key         the outcome under an idempotency key
//	  o s session              the latest outcome of a session
//	  x time outcomeKey        outcomes in order of expiry
//
// Every replica of a shard has the same keys of its own.
const (
	formatKey         = "f"
	stateKey          = "s"
	catalogKey        = "c"
	pendingCatalogKey = "p"
	expiryPrefix      = "x"

	// shardPrefixBytes is what "d shard generation" adds to each key.
	shardPrefixBytes = 1 + 2 + 4
)

// present is the value of a key that only needs to exist.
const present = "\x01"

func uint32Key(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }
func int64Key(n int64) string   { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
func int64At(key string) int64  { return int64(binary.BigEndian.Uint64([]byte(key[:8]))) }

// textKey ends s in a way that keeps the order of texts and of what follows them.
func textKey(s string) string { return strings.ReplaceAll(s, "\x00", "\x00\xff") + "\x00\x01" }

// cutTextKey undoes textKey at the start of key.
func cutTextKey(key string) (text, rest string) {
	text, rest, _ = strings.Cut(key, "\x00\x01")
	return strings.ReplaceAll(text, "\x00\xff", "\x00"), rest
}

// shardKey16 shifts shard numbers by one, to make room for the metadata group.
func shardKey16(shard int) string { return string(binary.BigEndian.AppendUint16(nil, uint16(shard+1))) }

func generationKey(shard int) string { return "g" + shardKey16(shard) }
func shardPrefix(shard int) string   { return "d" + shardKey16(shard) }

func generationPrefix(shard int, generation uint32) string {
	return shardPrefix(shard) + uint32Key(generation)
}

func segmentPrefix(topic catalog.ID) string { return "l" + uint32Key(uint32(topic)) }

func segmentKey(topic catalog.ID, base int64) string { return segmentPrefix(topic) + int64Key(base) }

func tablePrefix(table catalog.ID) string { return "t" + uint32Key(uint32(table)) }
func rowPrefix(table catalog.ID) string   { return tablePrefix(table) + "r" }
func feedPrefix(table catalog.ID) string  { return tablePrefix(table) + "q" }

func rowKey(table catalog.ID, shardKey, id string) string {
	return rowPrefix(table) + textKey(shardKey) + id
}

func splitRowKey(key string) (shardKey, id string) { return cutTextKey(key[len(rowPrefix(0)):]) }

func feedKey(table catalog.ID, commit seq.Seq, id string) string {
	return feedPrefix(table) + int64Key(int64(commit)) + id
}

func splitFeedKey(key string) (commit seq.Seq, id string) {
	key = key[len(feedPrefix(0)):]
	return seq.Seq(int64At(key)), key[8:]
}

func idempotencyKey(scope, key string) string { return "ok" + textKey(scope) + key }
func sessionKey(session string) string        { return "os" + session }

func expiryKey(at seq.Timestamp, outcomeKey string) string {
	return expiryPrefix + int64Key(int64(at)) + outcomeKey
}

func outcomeKeyOf(expiry string) string { return expiry[len(expiryPrefix)+8:] }
