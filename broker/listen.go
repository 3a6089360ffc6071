package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
)

// port is a listener and the address that others are told.
type port struct {
	net.Listener
	advertised string
}

func listen(ctx context.Context, name, address, advertise string) (port, error) {
	flag := strings.ToLower(name)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return port{}, fmt.Errorf("the %s address %s is in use; stop what listens there, or choose another with --%s", name, address, flag)
	}
	if err != nil {
		return port{}, fmt.Errorf("the %s address: %w", name, err)
	}
	// A host name stays a name, and port 0 becomes the real port.
	host, _, _ := net.SplitHostPort(address)
	_, number, _ := net.SplitHostPort(listener.Addr().String())
	p := port{listener, cmp.Or(advertise, net.JoinHostPort(host, number))}
	if err := checkReachable(p.advertised); err != nil {
		_ = listener.Close()
		return port{}, fmt.Errorf("the %s address %w; give one with --advertise-%s", name, err, flag)
	}
	return p, nil
}
