package budget

// A pool keeps three rules.
//
// The eldest hold never waits, and does not count against the others. So a claim of
// any size is served in the end, holds that grow cannot deadlock, and the pool is
// overdrawn by one request at most.
//
// Room goes to the party that would then hold least. Within a party it goes to the
// smallest request, by powers of two, and then to the oldest.
//
// Small requests may use a quarter more than the pool's size, so they seldom wait
// for large ones at all.

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// A request is small if so many would fit in the pool.
	smallPerPool = 128
	sweepEvery   = 100 * time.Millisecond
)

// ErrFull reports a claim that ran out of patience.
var ErrFull = errors.New("there is no room for the request")

// Pool is a number of bytes that requests share.
type Pool struct {
	mu    sync.Mutex
	state Usage
	// holds has those that hold or want bytes, the eldest first.
	holds    list.List
	enlisted uint64
	parties  map[string]*party
	// queued has the parties with a claim that waits.
	queued   map[*party]struct{}
	sweeping bool
}

// party is the holds of one user or host.
type party struct {
	holds, bytes int
	waiting      []*Hold
}

func newPool(name string, size int) *Pool {
	return &Pool{state: Usage{Pool: name, Size: size}, parties: make(map[string]*party), queued: make(map[*party]struct{})}
}

func (p *Pool) usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// Free returns how much of the pool is not held just now.
func (p *Pool) Free() int {
	state := p.usage()
	return max(state.Size-state.Held, 0)
}

// Hold is one request's part of a pool. Only one goroutine at a time may take or
// move bytes with it.
type Hold struct {
	pool     *Pool
	owner    string
	patience time.Duration
	// spent is the time that its client has taken to send or to read.
	spent time.Duration

	// The rest is guarded by the pool's lock.
	party  *party
	place  *list.Element
	number uint64
	bytes  int
	// wanted is the claim that waits, and whole what the request will come to.
	wanted, whole int
	granted       chan struct{}
	lapse         time.Time
	reclaim       func()
}

// Hold returns an empty hold for a user or a host. Each of its claims waits for up
// to patience or, if that is zero, for as long as its context lasts.
func (p *Pool) Hold(owner string, patience time.Duration) *Hold {
	return &Hold{pool: p, owner: owner, patience: patience}
}

// Take adds to the hold, once there is room. The error is [ErrFull] or the context's.
func (h *Hold) Take(ctx context.Context, bytes int) error { return h.take(ctx, bytes, 0) }

func (h *Hold) take(ctx context.Context, bytes, whole int) (err error) {
	p := h.pool
	granted := p.claim(h, bytes, whole)
	if granted == nil {
		return nil
	}
	var expired <-chan time.Time
	if h.patience > 0 {
		expired = time.After(h.patience)
	}
	select {
	case <-granted:
		return nil
	case <-expired:
		err = ErrFull
	case <-ctx.Done():
		err = ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.granted == nil { // at the last moment
		return nil
	}
	if errors.Is(err, ErrFull) {
		p.state.Refused++
	}
	p.dequeue(h)
	p.resize(h, h.bytes)
	p.admit()
	return err
}

// Set makes the hold so large without waiting, for memory that is already spent.
func (h *Hold) Set(bytes int) {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.pool.resize(h, bytes)
	h.pool.admit()
	h.pool.watch()
}

// Release gives everything back.
func (h *Hold) Release() { h.Set(0) }

// Lend has reclaim called, at most once, if the pool is short of room after the grace
// and before the loan's end. It must not block, and must lead to a release.
func (h *Hold) Lend(grace time.Duration, reclaim func()) (end func()) {
	set := func(lapse time.Time, reclaim func()) {
		h.pool.mu.Lock()
		defer h.pool.mu.Unlock()
		h.lapse, h.reclaim = lapse, reclaim
	}
	set(time.Now().Add(grace), reclaim)
	return func() { set(time.Time{}, nil) }
}

// claim returns nil if the bytes were granted at once.
func (p *Pool) claim(h *Hold, bytes, whole int) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enlist(h)
	if h.wanted, h.whole = bytes, max(whole, h.bytes+bytes); len(p.queued) == 0 && p.fits(h) {
		p.resize(h, h.bytes+bytes)
		return nil
	}
	at, _ := slices.BinarySearchFunc(h.party.waiting, h, inTurn)
	h.party.waiting, h.granted = slices.Insert(h.party.waiting, at, h), make(chan struct{})
	p.queued[h.party] = struct{}{}
	p.state.Waiting++
	if p.admit(); h.granted == nil {
		return nil
	}
	p.state.Delayed++
	p.watch()
	return h.granted
}

func inTurn(a, b *Hold) int {
	return cmp.Or(bits.Len(uint(a.whole))-bits.Len(uint(b.whole)), cmp.Compare(a.number, b.number))
}

func (p *Pool) dequeue(h *Hold) {
	at, _ := slices.BinarySearchFunc(h.party.waiting, h, inTurn)
	if h.party.waiting = slices.Delete(h.party.waiting, at, at+1); len(h.party.waiting) == 0 {
		delete(p.queued, h.party)
	}
	close(h.granted)
	h.granted = nil
	p.state.Waiting--
}

func (p *Pool) enlist(h *Hold) {
	if h.place != nil {
		return
	}
	if h.party = p.parties[h.owner]; h.party == nil {
		h.party = new(party)
		p.parties[h.owner] = h.party
	}
	p.enlisted++
	h.party.holds++
	h.place, h.number = p.holds.PushBack(h), p.enlisted
}

func (p *Pool) resize(h *Hold, bytes int) {
	if h.place == nil && bytes == 0 {
		return
	}
	p.enlist(h)
	p.state.Held += bytes - h.bytes
	h.party.bytes += bytes - h.bytes
	if h.bytes = bytes; bytes > 0 {
		return
	}
	p.holds.Remove(h.place)
	if h.party.holds--; h.party.holds == 0 {
		delete(p.parties, h.owner)
	}
	h.place, h.party = nil, nil
}

func holdAt(place *list.Element) *Hold {
	return place.Value.(*Hold) //nolint:forcetypeassert // the list has nothing else
}

func (p *Pool) fits(h *Hold) bool {
	eldest, room := holdAt(p.holds.Front()), p.state.Size
	if h.whole <= room/smallPerPool {
		room += room / 4
	}
	return h == eldest || p.state.Held-eldest.bytes+h.wanted <= room
}

// admit grants claims in their turn, until one does not fit.
func (p *Pool) admit() {
	for len(p.queued) > 0 {
		next := holdAt(p.holds.Front())
		if next.granted == nil {
			next = p.mostModest()
		}
		if !p.fits(next) {
			return
		}
		p.dequeue(next)
		p.resize(next, next.bytes+next.wanted)
	}
}

func (p *Pool) mostModest() (best *Hold) {
	for party := range p.queued {
		h := party.waiting[0]
		if best == nil || cmp.Or(party.bytes+h.wanted-best.party.bytes-best.wanted, inTurn(h, best)) < 0 {
			best = h
		}
	}
	return best
}

// isShort reports whether a claim waits, or even a small one would.
func (p *Pool) isShort() bool {
	return len(p.queued) > 0 || p.state.Held > p.state.Size+p.state.Size/4
}

func (p *Pool) watch() {
	if !p.sweeping && p.isShort() {
		p.sweeping = true
		time.AfterFunc(0, p.sweep)
	}
}

// sweep reclaims the loans that have lapsed, for as long as the pool is short.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeping = p.isShort(); !p.sweeping {
		return
	}
	for place, now := p.holds.Front(), time.Now(); place != nil; place = place.Next() {
		if h := holdAt(place); h.reclaim != nil && h.bytes > 0 && !now.Before(h.lapse) {
			h.reclaim()
			h.reclaim = nil
			p.state.Reclaimed++
		}
	}
	time.AfterFunc(sweepEvery, p.sweep)
}
