// Package peer is the protocol between nodes. It is HTTP: a call is a POST with
// JSON both ways, and a Raft stream is a connection that a request upgrades.
//
// Each request names whom it is meant for, so a node that has taken over an
// address never acts on another's traffic.
package peer

import (
	"errors"
)

const (
	callPath   = "/peer/v1/call/"
	streamPath = "/peer/v1/stream/"
	// recipientHeader holds a name that the recipient must answer to.
	recipientHeader = "Seqstream-To"
)

// ErrNotServed marks a request that certainly had no effect: it never left, or
// reached the wrong node.
var ErrNotServed = errors.New("not served")

// Target is a recipient and its address.
type Target struct{ Name, Address string }
