package budget

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Port is a listener with a limit on its connections. It turns nobody away, or idle
// connections could lock out a probe. To make room, the host that has the most
// connections loses the one that has been silent longest.
type Port struct {
	net.Listener
	limit  int
	opened time.Time

	mu            sync.Mutex
	hosts         map[string]map[*portConn]struct{}
	open, evicted int
}

// NewPort limits a listener. TLS goes on top of it, so that handshakes count.
func NewPort(listener net.Listener, limit int) *Port {
	return &Port{Listener: listener, limit: limit, opened: time.Now(), hosts: make(map[string]map[*portConn]struct{})}
}

// Usage returns the connections that are open, their limit, and how many have been
// closed to make room.
func (p *Port) Usage() (open, limit, evicted int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open, p.limit, p.evicted
}

// Accept implements [net.Listener].
func (p *Port) Accept() (net.Conn, error) {
	socket, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	limitUnsent(socket)
	c := &portConn{Conn: socket, port: p, host: HostOf(socket.RemoteAddr().String())}
	c.touch()
	if evicted := p.add(c); evicted != nil {
		_ = evicted.Close()
	}
	return c, nil
}

// HostOf returns an address without its port.
func HostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func (p *Port) add(c *portConn) (evicted *portConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open >= p.limit {
		evicted = p.quietest(c.host)
		p.remove(evicted)
		p.evicted++
	}
	if p.hosts[c.host] == nil {
		p.hosts[c.host] = make(map[*portConn]struct{})
	}
	p.hosts[c.host][c] = struct{}{}
	p.open++
	return evicted
}

// quietest lets the newcomer's own host lose a tie.
func (p *Port) quietest(newcomer string) (found *portConn) {
	most := p.hosts[newcomer]
	for _, connections := range p.hosts {
		if len(connections) > len(most) {
			most = connections
		}
	}
	for c := range most {
		if found == nil || c.active.Load() < found.active.Load() {
			found = c
		}
	}
	return found
}

func (p *Port) remove(c *portConn) {
	connections := p.hosts[c.host]
	if _, listed := connections[c]; !listed {
		return
	}
	if delete(connections, c); len(connections) == 0 {
		delete(p.hosts, c.host)
	}
	p.open--
}

type portConn struct {
	net.Conn
	port *Port
	host string
	// active is when bytes last moved, as the time since the port opened.
	active atomic.Int64
}

func (c *portConn) touch() { c.active.Store(int64(time.Since(c.port.opened))) }

func (c *portConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.touch()
	}
	return n, err
}

func (c *portConn) Write(p []byte) (int, error) {
	c.touch()
	return c.Conn.Write(p)
}

// NetConn returns the socket, as a TLS connection does.
func (c *portConn) NetConn() net.Conn { return c.Conn }

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *portConn) CloseWrite() error {
	if socket, ok := c.Conn.(*net.TCPConn); ok {
		return socket.CloseWrite()
	}
	return nil
}

func (c *portConn) Close() error {
	c.port.mu.Lock()
	c.port.remove(c)
	c.port.mu.Unlock()
	return c.Conn.Close()
}
