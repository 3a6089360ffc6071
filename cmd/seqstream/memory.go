package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// releaseMemoryWhenIdle returns a burst's garbage to the system. An idle process
// allocates too little for the collector to do that within minutes. It is not in
// package broker, since the heap belongs to whoever embeds a node.
func releaseMemoryWhenIdle(ctx context.Context) {
	const quietBytes, burstBytes = 16 << 20, 64 << 20
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastRelease uint64
	for tick := time.Tick(5 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-atLastTick < quietBytes && allocated-atLastRelease > burstBytes {
			debug.FreeOSMemory() // twice, since pools keep their contents through one
			debug.FreeOSMemory()
			atLastRelease = allocated
		}
		atLastTick = allocated
	}
}

// limitGarbage keeps a large heap from taking twice its live size. Badger's buffers
// come in pieces of up to 124 MiB, whose pages the runtime gives back promptly only
// under a limit. This one follows the live heap, so it never starves the node.
func limitGarbage(ctx context.Context) {
	const floorBytes = 700 << 20
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick, limit := time.Tick(250*time.Millisecond), uint64(0); ; {
		metrics.Read(sample)
		live := sample[0].Value.Uint64()
		if next := max(floorBytes, live+live/8+64<<20); next != limit {
			limit = next
			debug.SetMemoryLimit(int64(limit))
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
