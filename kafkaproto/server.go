package kafkaproto

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Options configure a Server.
type Options struct {
	Log *slog.Logger
	// AutoCreateTopics makes a topic that a client asks about, if the client agrees.
	AutoCreateTopics bool
}

// Server answers Kafka clients.
type Server struct {
	cluster Cluster
	groups  Coordinator
	options Options
	apis    []endpoint
	// Until caughtUp, the node's topics may be those of its last run.
	caughtUp atomic.Bool
}

// NewServer returns a server of a cluster's topics and groups.
func NewServer(cluster Cluster, groups Coordinator, options Options) *Server {
	return &Server{cluster: cluster, groups: groups, options: options, apis: apis()}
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
			s.options.Log.Warn("could not accept a Kafka connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			connections.Go(func() { s.newConn(socket).serve(ctx) })
		}
	}
}
