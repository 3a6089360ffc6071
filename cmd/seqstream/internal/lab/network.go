package lab

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Network carries all that nodes send each other, through a relay before each.
type Network struct {
	mu      sync.Mutex
	changed sync.Cond
	// cut holds links, as from and to. Their bytes wait, as they would for a retransmission.
	cut map[[2]int]bool
	// slow is a node that is sent about 2 MB a second on each connection, or 0.
	slow  int
	wires map[*wire]bool
}

// wire is a connection that from has made to to.
type wire struct {
	from, to  int
	near, far net.Conn
}

func newNetwork() *Network {
	n := &Network{cut: make(map[[2]int]bool), wires: make(map[*wire]bool)}
	n.changed.L = &n.mu
	return n
}

func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changed.Broadcast()
}

// Cut stops the bytes that go one way between two nodes.
func (n *Network) Cut(from, to int) { n.change(func() { n.cut[[2]int{from, to}] = true }) }

// Slow stretches a transfer to a node, so that it can be caught halfway.
func (n *Network) Slow(to int) { n.change(func() { n.slow = to }) }

// Heal mends every link. What has waited arrives late.
func (n *Network) Heal() {
	n.change(func() {
		clear(n.cut)
		n.slow = 0
	})
}

// Reset closes a node's connections. What has waited is lost.
func (n *Network) Reset(node int) {
	n.change(func() {
		for w := range n.wires {
			if w.from == node || w.to == node {
				w.close()
			}
		}
	})
}

func (w *wire) close() {
	_ = w.near.Close()
	_ = w.far.Close()
}

// relay serves until the listener is closed.
func (n *Network) relay(listener net.Listener, to int, address string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go n.carry(near, to, address)
	}
}

func (n *Network) carry(near net.Conn, to int, address string) {
	defer near.Close() //nolint:errcheck // the nodes see the end either way
	var read bytes.Buffer
	first, err := http.ReadRequest(bufio.NewReader(io.TeeReader(near, &read)))
	if err != nil {
		return
	}
	from, _ := strconv.Atoi(strings.TrimPrefix(first.UserAgent(), "seqstream node "))
	n.await(from, to)                    // so that it cannot tell whether a node that is cut off is up
	far, err := net.Dial("tcp", address) //nolint:noctx // loopback answers at once
	if err != nil {
		return
	}
	w := &wire{from, to, near, far}
	n.change(func() { n.wires[w] = true })
	defer n.change(func() { delete(n.wires, w) })
	var pumps sync.WaitGroup
	pumps.Go(func() { n.pump(w, far, io.MultiReader(&read, near), from, to) })
	n.pump(w, near, far, to, from)
	pumps.Wait()
}

func (n *Network) pump(w *wire, out io.Writer, in io.Reader, from, to int) {
	defer w.close()
	for buffer := make([]byte, 32<<10); ; {
		size, err := in.Read(buffer)
		if slow := n.await(from, to); slow {
			time.Sleep(time.Duration(size) * time.Second / 2e6)
		}
		if _, unsent := out.Write(buffer[:size]); err != nil || unsent != nil {
			return
		}
	}
}

// await returns once a link is whole.
func (n *Network) await(from, to int) (slow bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cut[[2]int{from, to}] {
		n.changed.Wait()
	}
	return n.slow == to
}
