//go:build !linux

package budget

import "net"

func limitUnsent(net.Conn) {}
