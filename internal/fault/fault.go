// Package fault lets a test crash a node between two chosen steps, and move its
// clock. A hook costs one atomic load unless it is armed, and nothing that serves
// arms one.
package fault

import (
	"sync/atomic"
	"time"
)

type trap struct {
	point Point
	left  atomic.Int64
	do    func()
}

var (
	armed atomic.Pointer[trap]
	shift atomic.Int64
)

// Reach marks the place between two steps.
func Reach(point Point) {
	if t := armed.Load(); t != nil && t.point == point && t.left.Add(-1) == -1 {
		t.do()
	}
}

// Arm runs do once, in the goroutine that reaches the point after it has been passed
// skip times. It replaces what the process had armed, so an empty point disarms.
func Arm(point Point, skip int, do func()) {
	t := &trap{point: point, do: do}
	t.left.Store(int64(skip))
	armed.Store(t)
}

// Now is the wall clock, as ShiftClock has left it.
func Now() time.Time { return time.Now().Add(time.Duration(shift.Load())) }

// ShiftClock sets how far Now is ahead of the machine's clock.
func ShiftClock(by time.Duration) { shift.Store(int64(by)) }
