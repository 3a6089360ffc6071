package budget

import (
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/seqstream/internal/testkit"
)

// visitor is a listener that accepts one connection from its host.
type visitor struct {
	net.Listener
	host   byte
	closed func()
}

type visit struct {
	net.Conn
	visitor
}

func (v visitor) Accept() (net.Conn, error) { return visit{visitor: v}, nil }
func (v visit) RemoteAddr() net.Addr        { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, v.host)} }
func (v visit) Close() error                { v.closed(); return nil }
func (visit) Write(p []byte) (int, error)   { return len(p), nil }

func TestFullPortClosesTheQuietestOfTheBusiestHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := NewPort(nil, 4)
		var closed []string
		connect := func(name string) net.Conn {
			time.Sleep(time.Second)
			port.Listener = visitor{host: name[0], closed: func() { closed = append(closed, name) }}
			return testkit.Must(port.Accept())(t)
		}
		connect("a1")
		first, second := connect("b1"), connect("b2")
		connect("b3")
		time.Sleep(time.Second)
		testkit.Must(io.WriteString(first, "still here"))(t)
		connect("b4")
		testkit.Check(t, second.Close()) // as its server will
		testkit.Check(t, connect("c1").Close())
		connect("c2")
		if open, _, evicted := port.Usage(); !slices.Equal(closed, []string{"b2", "b2", "b3", "c1"}) || open != 4 || evicted != 2 {
			t.Errorf("closed %v, which leaves %d after %d evictions", closed, open, evicted)
		}
	})
}
