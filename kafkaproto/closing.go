package kafkaproto

// When a connection simply ends before its first answer, ApiVersions apart, franz-go
// concludes that it lacks TLS or SASL, and fails every buffered record. After a reset it
// tries again. So until then, a node that stops, is killed or needs the room resets the
// connection.

import (
	"net"
	"sync/atomic"
)

// closer ends one connection.
type closer struct {
	socket net.Conn
	// tcp is beneath the socket's TLS and limits, if it is TCP at all.
	tcp    *net.TCPConn
	resets atomic.Bool
}

func newCloser(socket net.Conn) *closer {
	c := &closer{socket: socket}
	for {
		wrapper, wraps := socket.(interface{ NetConn() net.Conn })
		if !wraps {
			break
		}
		socket = wrapper.NetConn()
	}
	c.tcp, _ = socket.(*net.TCPConn)
	c.resets.Store(c.tcp != nil && c.tcp.SetLinger(0) == nil)
	return c
}

// soften has the connection end in the usual way, which delivers what has been written.
func (c *closer) soften() {
	if c.resets.Swap(false) {
		_ = c.tcp.SetLinger(-1)
	}
}

// close is soft for a client that is turned away, since to try again would not help it.
func (c *closer) close(nodeIsStopping bool) {
	if !nodeIsStopping {
		c.soften()
	} else if c.resets.Load() {
		_ = c.tcp.Close() // before TLS can say goodbye
	}
	_ = c.socket.Close()
}
