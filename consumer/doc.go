// Package consumer hands a program whole commits from seqstream.changes: in order
// within a shard, in parallel across shards, and never split by a rebalance, a
// restart or a shutdown. A user who may read only some tables consumes each through
// its own topic, with [Config.Topic].
//
// A commit is delivered at least once. For exactly once, either store
// [Commit.Position] in the same transaction as its effects (see [Store]), or write
// the effects to seqstream through a [Projection].
//
// It reads through the Kafka port with franz-go, and may import only client, schema
// and seq.
package consumer
