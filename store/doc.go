// Package store holds the replicated state of a node's shards: documents in
// Badger, and topic partitions in segment files. It applies committed log
// entries deterministically, and knows nothing of Raft or of the network.
//
// Apply writes to memory and appends to the segments, and syncs neither: the
// Raft log is the write-ahead log. A checkpoint later makes a prefix of that
// work durable, and recovery returns to the last checkpoint.
//
// The package is part of the node's machinery. Programs embed a node with
// package broker.
package store
