package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	handshakeTimeout = 10 * time.Second
	// complainEvery bounds what scanners and misconfigured clients can add to the log.
	complainEvery = time.Minute
)

// Listen puts TLS on a port. A client that speaks plaintext is sent refusal.
func (k *Keeper) Listen(inner net.Listener, port string, refusal []byte) net.Listener {
	return &listener{Listener: inner, keeper: k, port: port, refusal: refusal}
}

type listener struct {
	net.Listener
	keeper  *Keeper
	port    string
	refusal []byte

	mu         sync.Mutex
	complained time.Time
	unlogged   int
}

// Accept leaves the handshake to the connection's own goroutine.
func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: Conn{tls.Server(socket, l.keeper.server())}}
	c.handshake = sync.OnceValue(func() error { return l.handshake(c.Conn.Conn) })
	return c, nil
}

func (l *listener) handshake(c *tls.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	err := c.HandshakeContext(ctx)
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed) {
		return err // a probe hangs up like that
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		l.complain(c.RemoteAddr(), errors.New("the client does not speak TLS"))
		l.refuse(header.Conn)
	} else {
		l.complain(c.RemoteAddr(), err)
	}
	return err
}

// refuse reads on for a moment, since to close with bytes unread would reset the connection.
func (l *listener) refuse(socket net.Conn) {
	if len(l.refusal) > 0 && socket.SetDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = socket.Write(l.refusal)
		_, _ = io.CopyN(io.Discard, socket, 1<<20)
	}
}

func (l *listener) complain(client net.Addr, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.complained) < complainEvery {
		l.unlogged++
		return
	}
	l.keeper.log.Warn("a TLS handshake failed", "port", l.port, "client", client.String(), "error", err, "unlogged", l.unlogged)
	l.complained, l.unlogged = time.Now(), 0
}

// Conn is a TLS connection whose Close does not wait for a reader that has stopped.
type Conn struct{ *tls.Conn }

// Close gives the goodbye a moment. crypto/tls would give it five seconds.
func (c Conn) Close() error {
	defer time.AfterFunc(100*time.Millisecond, func() { _ = c.NetConn().Close() }).Stop()
	return c.Conn.Close()
}

// conn is no *tls.Conn, or net/http would shake hands itself and log every failure.
type conn struct {
	Conn
	handshake func() error
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.handshake(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// ConnectionState is where net/http gets Request.TLS.
func (c *conn) ConnectionState() tls.ConnectionState {
	_ = c.handshake() // Read reports it
	return c.Conn.ConnectionState()
}
