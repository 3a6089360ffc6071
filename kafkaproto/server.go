package kafkaproto

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Server answers Kafka clients.
type Server struct {
	cluster Cluster
	log     *slog.Logger
	apis    []api
}

// NewServer returns a server of cluster's topics.
func NewServer(cluster Cluster, log *slog.Logger) *Server {
	return &Server{cluster: cluster, log: log, apis: apis()}
}

// Serve takes connections until ctx ends. It then closes the listener, and
// returns once every connection is gone.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of file descriptors, most likely
			s.log.Warn("could not accept a Kafka connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			connections.Go(func() { (&conn{Server: s, socket: socket}).serve(ctx) })
		}
	}
}
