package client

import (
	"crypto/rand"
	"sync"

	"example.com/seqstream/internal/api"
)

// sessions is a pool. A mutation holds a session through all its attempts, and a
// shard remembers each session's latest outcome. So retries cost the cluster one
// key for each call in flight, not one for each call.
type sessions struct {
	mu   sync.Mutex
	idle []api.Session
}

func (p *sessions) take() api.Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return api.Session{ID: rand.Text(), Seq: 1}
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	s.Seq++
	return s
}

func (p *sessions) put(s api.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
}
