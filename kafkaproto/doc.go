// Package kafkaproto serves the Kafka protocol, with a file for each API. It
// knows the cluster only through the interfaces in cluster.go.
//
// It is part of the node's machinery. Programs embed a node with package broker.
package kafkaproto
