package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
)

// BenchmarkWrite has the client and the nodes in one process, for profiles.
func BenchmarkWrite(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			c := testcluster.Start(b, nodes, `{tables: {notes: {shardBy: key, commitOrdered: true, appendOnly: true}}}`)
			var issued atomic.Int64
			var writers sync.WaitGroup
			b.ResetTimer()
			for range 64 {
				writers.Go(func() {
					for n := issued.Add(1); n <= int64(b.N); n = issued.Add(1) {
						key := fmt.Sprint(n * 7919 % 100_000)
						if _, err := c.Client.Write(b.Context(), key, notes.Insert("", client.Fields{"key": key, "pad": strings.Repeat("x", 230)})); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			writers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
		})
	}
}
