package testkit

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/seqstream/internal/fault"
)

// CrashAt runs work until it has passed a point skip times and reaches it again. There
// it calls halt, which must stop any other goroutine from writing, and ends the one that
// came. It reports whether that happened before work was done.
func CrashAt(tb testing.TB, point fault.Point, skip int, halt func(), work func() error) bool {
	tb.Helper()
	var crashed atomic.Bool
	fault.Arm(point, skip, func() {
		crashed.Store(true)
		halt()
		runtime.Goexit()
	})
	defer fault.Arm("", 0, nil)
	var err error
	var worker sync.WaitGroup
	worker.Go(func() { err = work() })
	if worker.Wait(); !crashed.Load() {
		Check(tb, err)
	}
	return crashed.Load()
}
