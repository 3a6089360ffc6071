package peer

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
)

const (
	// maxCallBytes leaves room for a request's worth of commands in base64.
	maxCallBytes     = 2 * limits.RequestBytes
	maxStrangerBytes = 16 << 10
)

// Server routes requests by recipient and path. The zero value serves none.
type Server struct {
	// Misdirected, if set, hears of each request that has no route.
	Misdirected func(recipient string)
	// Open lists the recipients that strangers may call. All others are for members.
	Open []string

	mu     sync.RWMutex
	secret string
	// routes is by recipient, and then by path.
	routes map[string]map[string]http.HandlerFunc
}

// SetSecret must come before the first route for members.
func (s *Server) SetSecret(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secret = secret
}

func (s *Server) add(recipient, path string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes == nil {
		s.routes = make(map[string]map[string]http.HandlerFunc)
	}
	if s.routes[recipient] == nil {
		s.routes[recipient] = make(map[string]http.HandlerFunc)
	}
	s.routes[recipient][path] = handler
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	recipient := r.Header.Get(recipientHeader)
	s.mu.RLock()
	secret, isHere, handler := s.secret, len(s.routes[recipient]) > 0, s.routes[recipient][r.URL.Path]
	s.mu.RUnlock()
	switch {
	// A browser gives every POST an Origin, whatever name it has reached this port by.
	case recipient == "" || r.Method != http.MethodPost || r.Header.Get("Origin") != "":
		http.Error(w, "this is a seqstream peer port; clients use the HTTP or the Kafka port", http.StatusMisdirectedRequest)
	case isHere && r.URL.Path == challengePath:
		w.Header().Set(proofHeader, proof(secret, recipient, r.Header.Get(nonceHeader), r.TLS))
		w.WriteHeader(http.StatusNoContent)
	case handler == nil:
		if s.Misdirected != nil {
			s.Misdirected(recipient)
		}
		http.Error(w, fmt.Sprintf("the node there is not %s, or has not started yet", recipient), http.StatusMisdirectedRequest)
	case slices.Contains(s.Open, recipient):
		r.Body = http.MaxBytesReader(w, r.Body, maxStrangerBytes)
		handler(w, r)
	case hmac.Equal([]byte(r.Header.Get(secretHeader)), []byte(secret)):
		handler(w, r)
	default:
		w.Header().Set("Connection", "close") // or net/http would read the body first
		http.Error(w, "only the members of the cluster may ask that", statusMistrusted)
	}
}

// Handle serves a call. Its caller gets an error as an api.Error, or else as
// [ErrNotServed] if it is one.
func Handle[Req, Res any](s *Server, recipient, call string, serve func(context.Context, Req) (Res, error)) {
	s.add(recipient, callPath+call, func(w http.ResponseWriter, r *http.Request) {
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
	if delete(s.routes[recipient], streamPath+stream); len(s.routes[recipient]) == 0 {
		delete(s.routes, recipient)
	}
}

// HandleStream passes each connection that a member dials for stream to accept.
func (s *Server) HandleStream(recipient, stream string, accept func(net.Conn)) {
	s.add(recipient, streamPath+stream, func(w http.ResponseWriter, _ *http.Request) {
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
