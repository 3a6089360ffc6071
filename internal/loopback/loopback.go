// Package loopback picks addresses for the servers that a local cluster starts.
package loopback

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
)

// Picker gives no address twice. The zero value is ready, for one goroutine.
type Picker struct{ taken []string }

// Address is below the ports that the kernel gives to outgoing connections, so that it is
// still free when its server starts, or comes back.
func (p *Picker) Address() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+rand.N(10_000))
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil && listener.Close() == nil && !slices.Contains(p.taken, address) {
			p.taken = append(p.taken, address)
			return address
		}
	}
}
