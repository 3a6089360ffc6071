package testkit

import (
	"runtime/metrics"
	"testing"
)

// AllocatesAtMost fails the test if the process allocates more than so many bytes
// during work. So the test must not run beside others.
func AllocatesAtMost(tb testing.TB, bytes int, work func()) {
	tb.Helper()
	// The runtime counts small objects a span at a time, also those from before.
	const slack = 2 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	before := samples[0].Value.Uint64()
	work()
	metrics.Read(samples)
	if spent := samples[0].Value.Uint64() - before; spent > uint64(bytes+slack) {
		tb.Fatalf("allocated %d bytes, want at most %d", spent, bytes)
	}
}
