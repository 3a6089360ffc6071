// Package seq holds the values that order commits: sequence numbers, commit
// timestamps and the shard that a key belongs to. It imports nothing else from
// this module.
package seq
