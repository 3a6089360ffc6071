// Package raftshard replicates a shard: it runs the shard's Raft group, gathers
// commands into log entries, and feeds committed entries to the store. Data
// shards and the metadata group are the same kind of group, and a single node
// is a group of one.
//
// It is the only package that imports Raft, and is part of the node's
// machinery. Programs embed a node with package broker.
package raftshard
