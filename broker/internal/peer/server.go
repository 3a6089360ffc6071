package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

// maxCallBytes leaves room for a request's worth of commands in base64.
const maxCallBytes = 2 * limits.RequestBytes

// Server routes requests by recipient and path. The zero value serves none.
type Server struct {
	// Misdirected, if set, hears of each request that has no route.
	Misdirected func(recipient string)

	mu     sync.RWMutex
	routes map[route]http.HandlerFunc
}

type route struct{ recipient, path string }

func (s *Server) add(r route, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes == nil {
		s.routes = make(map[route]http.HandlerFunc)
	}
	s.routes[r] = handler
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	recipient := r.Header.Get(recipientHeader)
	s.mu.RLock()
	handler := s.routes[route{recipient, r.URL.Path}]
	s.mu.RUnlock()
	switch {
	case handler != nil:
		handler(w, r)
	case recipient == "":
		http.Error(w, "this is a seqstream peer port; clients use the HTTP or the Kafka port", http.StatusMisdirectedRequest)
	default:
		if s.Misdirected != nil {
			s.Misdirected(recipient)
		}
		http.Error(w, fmt.Sprintf("the node there is not %s, or has not started yet", recipient), http.StatusMisdirectedRequest)
	}
}

// Handle serves a call. Its caller gets an error as an api.Error, or else as
// [ErrNotServed] if it is one.
func Handle[Req, Res any](s *Server, recipient, call string, serve func(context.Context, Req) (Res, error)) {
	s.add(route{recipient, callPath + call}, func(w http.ResponseWriter, r *http.Request) {
		var req Req
		var res Res
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxCallBytes), &req)
		if err == nil {
			res, err = serve(r.Context(), req)
		}
		switch {
		case errors.Is(err, ErrNotServed):
			http.Error(w, err.Error(), http.StatusMisdirectedRequest)
		case err != nil:
			w.WriteHeader(api.AsError(err).Code.Status())
			_ = json.MarshalWrite(w, api.AsError(err))
		default:
			_ = json.MarshalWrite(w, res) // the caller sees a failure as a cut body
		}
	})
}

// Forget undoes HandleStream.
func (s *Server) Forget(recipient, stream string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.routes, route{recipient, streamPath + stream})
}

// HandleStream passes each connection that is dialled for stream to accept.
func (s *Server) HandleStream(recipient, stream string, accept func(net.Conn)) {
	s.add(route{recipient, streamPath + stream}, func(w http.ResponseWriter, _ *http.Request) {
		// The dialler sends nothing before the reply, so no bytes are left buffered.
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		if errors.Join(err, conn.SetDeadline(time.Time{})) != nil {
			_ = conn.Close()
			return
		}
		accept(conn)
	})
}
