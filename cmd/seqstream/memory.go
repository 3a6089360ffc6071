package main

import (
	"context"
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
