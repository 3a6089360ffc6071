// Package notify wakes goroutines that wait for something to change.
package notify

import "sync"

// Signal wakes its watchers. The zero value has none.
type Signal struct {
	mu       sync.Mutex
	watchers map[chan<- struct{}]struct{}
}

// Watch makes each Wake send on wake until stop is called. With room for one
// value in wake, a watcher that checks its condition after calling Watch misses
// nothing. One channel can watch many signals.
func (s *Signal) Watch(wake chan<- struct{}) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers == nil {
		s.watchers = make(map[chan<- struct{}]struct{})
	}
	s.watchers[wake] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, wake)
	}
}

// Wake never blocks.
func (s *Signal) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for wake := range s.watchers {
		Poke(wake)
	}
}

// Poke sends on wake unless it is full.
func Poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
