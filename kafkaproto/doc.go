// Package kafkaproto serves the Kafka protocol, with a file for each API or family
// of them. It knows the cluster only through the interfaces that it declares.
//
// It is part of the node's machinery. Programs embed a node with package broker.
package kafkaproto
