package budget

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps the kernel from holding megabytes for each client that has
// stopped reading. Unlike a small send buffer, it does not slow a distant one.
func limitUnsent(socket net.Conn) {
	const unsentBytes = 128 << 10
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil { // the connection works without it
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}
