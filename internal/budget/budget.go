// Package budget bounds what a node's clients can make it hold: connections, and
// bytes in flight. Whoever finds no room waits, the modest before the greedy, and
// meanwhile room is taken back from clients that are slow to send or to read.
package budget

import "runtime"

// writeBytesPerCore keeps a core busy, and takes it about a tenth of a second.
const writeBytesPerCore = 1 << 20

// Budget is a node's pools. A request takes from them in the order of the fields,
// so no two requests wait for each other.
type Budget struct {
	// Requests has the bytes of HTTP bodies and Kafka frames, until they are answered.
	Requests *Pool
	// Writes has the requests that are being checked and committed. It is small, since
	// it is the queue that every other write, and every read's barrier, stands in.
	Writes *Pool
	// Fetches has decoded Kafka requests and their responses.
	Fetches *Pool
	// Pages has HTTP replies.
	Pages *Pool
}

// New shares bytes out. A write's bytes are in Requests too.
func New(bytes int) *Budget {
	return &Budget{
		Requests: newPool("requests", bytes/4),
		Writes:   newPool("writes", min(bytes/32, max(runtime.GOMAXPROCS(0), 2)*writeBytesPerCore)),
		Fetches:  newPool("fetches", bytes/8*3),
		Pages:    newPool("pages", bytes/8*3),
	}
}

// Usage describes each pool.
func (b *Budget) Usage() []Usage {
	return []Usage{b.Requests.usage(), b.Writes.usage(), b.Fetches.usage(), b.Pages.usage()}
}

// Usage is a pool's state, and its counts since it was made.
type Usage struct {
	Pool       string
	Size, Held int
	Waiting    int
	// Delayed counts the claims that had to wait, and Refused those that ran out of
	// patience. Reclaimed counts the holds that were taken back.
	Delayed, Refused, Reclaimed int
}
