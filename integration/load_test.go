package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

const (
	loadSchema = `{tables: {rows: {shardBy: key, commitOrdered: true, appendOnly: true}}}`
	rows       = client.Table[client.Fields]("rows")
)

// load is writers that each wait for a commit before they start the next.
type load struct {
	cluster *cluster
	cancel  context.CancelFunc
	writers sync.WaitGroup

	mu       sync.Mutex
	acks     []ack
	perShard [len(feed{})]int
}

func (c *cluster) startLoad(writers, padding int) *load {
	running, cancel := context.WithCancel(c.tb.Context())
	l := &load{cluster: c, cancel: cancel}
	c.tb.Cleanup(l.writers.Wait)
	for writer := range writers {
		l.writers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(writer), 0))
			for n := 0; running.Err() == nil; n++ {
				if err := l.write(random, fmt.Sprint(writer, "-", n), padding); err != nil && c.tb.Context().Err() == nil {
					c.tb.Errorf("writer %d: %v", writer, err) // the client's retries must outlast each fault
					return
				}
			}
		})
	}
	return l
}

func (l *load) write(random *rand.Rand, name string, padding int) (err error) {
	var a ack
	var ops []client.Op
	key := fmt.Sprint("k", random.IntN(100))
	for i := range 1 + random.IntN(3) {
		id := fmt.Sprint(name, "-", i)
		ops, a.keys = append(ops, rows.Insert(id, client.Fields{"key": key, "pad": strings.Repeat("x", padding)})), append(a.keys, key+"/"+id)
	}
	if a.Commit, err = l.cluster.Write(l.cluster.tb.Context(), key, ops...); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acks = append(l.acks, a)
	l.perShard[a.Shard]++
	return nil
}

// advance waits until every shard has acknowledged so many more mutations.
func (l *load) advance(mutations int) {
	l.cluster.tb.Helper()
	l.mu.Lock()
	before := l.perShard
	l.mu.Unlock()
	testkit.Eventually(l.cluster.tb, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for shard, now := range l.perShard {
			if now < before[shard]+mutations {
				return fmt.Errorf("shard %d has gone from %d mutations to only %d", shard, before[shard], now)
			}
		}
		return nil
	})
}

// stop lets the writes in flight finish, and returns how many records there must be.
func (l *load) stop() (acks []ack, records int) {
	l.cancel()
	l.writers.Wait()
	for _, a := range l.acks {
		records += len(a.keys)
	}
	return l.acks, records
}

// follow starts a franz-go consumer. The function waits until it has read so many
// records, and returns them.
func (c *cluster) follow() (until func(records int) *feed) {
	kafka := testcluster.Kafka(c.tb, c.kafka, kgo.ConsumeTopics("seqstream.changes"))
	var mu sync.Mutex
	var seen feed
	var reader sync.WaitGroup
	c.tb.Cleanup(reader.Wait)
	reader.Go(func() {
		for {
			fetches := kafka.PollFetches(c.tb.Context())
			if c.tb.Context().Err() != nil {
				return
			}
			if err := fetches.Err(); err != nil {
				c.tb.Errorf("the consumer was handed an error: %v", err)
			}
			mu.Lock()
			seen.addKafka(fetches.Records())
			mu.Unlock()
		}
	})
	return func(records int) *feed {
		return awaitFeed(c.tb, records, func() *feed {
			mu.Lock()
			defer mu.Unlock()
			return new(seen)
		})
	}
}

func awaitFeed(tb testing.TB, records int, current func() *feed) (f *feed) {
	tb.Helper()
	testkit.Eventually(tb, func() error {
		if f = current(); f.size() < records {
			return fmt.Errorf("the consumer has %d of %d records", f.size(), records)
		}
		return nil
	})
	return f
}
