// Package testkit holds the few helpers that tests of every layer share.
package testkit

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Patience is how long a test waits for something that must happen. It is far
// beyond any honest delay, so that a busy machine fails no test.
const Patience = time.Minute

// Context ends with the test, or once Patience is spent.
func Context(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	tb.Cleanup(cancel)
	return ctx
}

// Check ends the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Must unwraps a result that cannot fail unless the test has: Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		Check(tb, err)
		return value
	}
}

// Eventually waits until obstacle returns nil.
func Eventually(tb testing.TB, obstacle func() error) {
	tb.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		err := obstacle()
		if err == nil {
			return
		}
		if time.Since(began) > Patience {
			tb.Fatalf("still, after %v: %v", Patience, err)
		}
	}
}

// Address reserves a loopback port until the test ends, so that a node can stop
// and come back on it. It lies below the ports that the kernel gives to outgoing
// connections, and a file lock keeps other test processes off it.
func Address(tb testing.TB) string {
	tb.Helper()
	locks := filepath.Join(os.TempDir(), "seqstream-test-ports-"+strconv.Itoa(os.Getuid()))
	Check(tb, os.MkdirAll(locks, 0o700))
	for {
		port := strconv.Itoa(20_000 + rand.N(12_000))
		lock := flock.New(filepath.Join(locks, port))
		if !Must(lock.TryLock())(tb) {
			continue
		}
		tb.Cleanup(func() { _ = lock.Unlock() })
		if listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:"+port); err == nil {
			Check(tb, listener.Close())
			return listener.Addr().String()
		}
	}
}
