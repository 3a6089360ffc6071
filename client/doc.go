// Package client writes to and reads from a seqstream cluster.
//
// A [Table] ties a table's name to a Go type. Its methods make the ops of a
// mutation, which [Client.Write] commits together, and read documents back.
// [Client.Mutate] runs a function that reads and writes as one transaction.
//
// A Client is safe for concurrent use, and should be shared: calls that overlap
// travel in one request. It sends each to its shard's leader, and retries through
// elections and lost replies without ever committing a mutation twice.
//
// For a cluster with users and TLS, [Config] takes a password or a token, and the
// authority to trust. [Client.CreateUser] and [Client.Grant] manage who may do what.
//
// Documents are encoded by the rules of encoding/json, except that invalid UTF-8
// is an error, and that nil slices and maps are written as empty ones. A number
// that is read into an interface value is a json.Number. A [seq.Timestamp] of
// [seq.Pending], at any depth, becomes the commit's timestamp; no other value is
// ever taken for the placeholder.
package client
