// Package broker runs a seqstream node inside a Go program. The command
// "seqstream serve" is a thin wrapper around [Start].
//
// A node holds replicas of shards and of the cluster's metadata, and listens on
// three ports: HTTP for writes and reads, Kafka for the commit log, and one for
// its peers.
package broker
