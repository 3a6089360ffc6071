//go:build external

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

func changeSchema(tables ...string) string {
	const table = ": {shardBy: key, commitOrdered: true, appendOnly: true}, "
	return "{tables: {" + strings.Join(tables, table) + table + "}}"
}

// changeTopic is a table's topic, and the offsets up to which a test has looked at it.
type changeTopic struct {
	*cluster
	name string
	ends [matrixPartitions]int
}

func (c *changeTopic) commit(tb testing.TB, shardKey string, rows, padding int) (shard int) {
	tb.Helper()
	insert := client.Table[client.Fields](c.name).Insert("", client.Fields{"key": shardKey, "pad": strings.Repeat("x", padding)})
	return testkit.Must(c.Write(tb.Context(), shardKey, slices.Repeat([]client.Op{insert}, rows)...))(tb).Shard
}

// spread makes commits of so many rows until every partition has had one.
func (c *changeTopic) spread(tb testing.TB, rows int) (total int) {
	tb.Helper()
	for i, reached := 0, make(map[int]bool); len(reached) < matrixPartitions; i++ {
		reached[c.commit(tb, fmt.Sprint("k", i), rows, 0)] = true
		total += rows
	}
	return total
}

// news returns the records since the last call, of which there must be so many.
func (c *changeTopic) news(tb testing.TB, count int) (records []*kgo.Record) {
	tb.Helper()
	for i, partition := range testcluster.Read(tb, c.kafka, c.name) {
		for _, r := range partition {
			if int(r.Offset) >= c.ends[i] {
				records, c.ends[i] = append(records, r), int(r.Offset)+1
			}
		}
	}
	if len(records) != count {
		tb.Fatalf("%d rows made %d records", count, len(records))
	}
	return records
}

func (c *changeTopic) write(tb testing.TB, rows int) []*kgo.Record {
	tb.Helper()
	return c.news(tb, c.spread(tb, rows))
}

func (c *changeTopic) group(k kafkaClient) string { return c.name + "-" + k.name }

func (c *changeTopic) join(tb testing.TB, k kafkaClient, settings ...string) *driver {
	tb.Helper()
	return c.drive(tb, k, "join", c.name, append(settings, k.consuming, "group.id="+c.group(k))...)
}

func (c *changeTopic) seek(tb testing.TB, k kafkaClient, sinceMillis int64) *driver {
	tb.Helper()
	return c.drive(tb, k, "seek", c.name, k.consuming, fmt.Sprint("since=", sinceMillis))
}

// awaitCommits waits until the client's group has committed all the news. It is
// more patient than Eventually: kafkajs looks for another coordinator only once it
// has spent its retries and restarted, and then waits out its old sessions.
func (c *changeTopic) awaitCommits(tb testing.TB, k kafkaClient, members []*driver) {
	tb.Helper()
	const patience = 3 * testkit.Patience
	began := time.Now()
	for range time.Tick(250 * time.Millisecond) {
		for _, member := range members {
			member.mustRun(tb)
		}
		if err := c.uncommitted(tb, c.group(k)); err == nil {
			return
		} else if time.Since(began) > patience {
			tb.Fatalf("still, after %v: %v", patience, err)
		}
	}
}

func (c *changeTopic) uncommitted(tb testing.TB, group string) error {
	// A client that is kept can go on asking a coordinator that has died.
	admin := kadm.NewClient(testcluster.Kafka(tb, c.kafka, kgo.RequestRetries(0)))
	defer admin.Close()
	offsets, err := admin.FetchOffsets(testkit.Context(tb), group)
	if err != nil {
		return err
	}
	for partition, end := range c.ends {
		if committed, _ := offsets.Lookup(c.name, int32(partition)); committed.At != int64(end) {
			return fmt.Errorf("partition %d ends at %d, and the group has committed %d", partition, end, committed.At)
		}
	}
	return nil
}

// awaitShares waits until the members hold equal and separate shares of a topic.
func awaitShares(tb testing.TB, members ...*driver) {
	tb.Helper()
	testkit.Eventually(tb, func() error {
		var all []string
		for i, member := range members {
			member.mustRun(tb)
			owned, _ := member.assignment()
			if len(owned) != matrixPartitions/len(members) || slices.ContainsFunc(owned, func(p string) bool { return slices.Contains(all, p) }) {
				return fmt.Errorf("member %d of %d owns %v, and those before it own %v", i+1, len(members), owned, all)
			}
			all = append(all, owned...)
		}
		return nil
	})
}

type delivery bool

const exactlyOnce, atLeastOnce delivery = true, false

// expectRecords waits until the consumers, between them, have read the records
// and no others. Exactly once also means in order.
func expectRecords(tb testing.TB, records []*kgo.Record, how delivery, consumers ...*driver) {
	tb.Helper()
	wanted, unread := make(map[string]*kgo.Record), make(map[*kgo.Record]bool)
	for _, r := range records {
		wanted[recordLine(r)], unread[r] = r, true
	}
	var next [matrixPartitions]int64
	testkit.Eventually(tb, func() error {
		for _, consumer := range consumers {
			consumer.mustRun(tb)
			for _, line := range consumer.takeRecords() {
				r := wanted[line]
				if r == nil || how == exactlyOnce && r.Offset < next[r.Partition] {
					tb.Fatalf("this record is unexpected, repeated or out of order: %.300s", line)
				}
				next[r.Partition] = r.Offset + 1
				delete(unread, r)
			}
		}
		if i := slices.IndexFunc(records, func(r *kgo.Record) bool { return unread[r] }); i >= 0 {
			return fmt.Errorf("%d of %d records are unread, such as offset %d of partition %d", len(unread), len(records), records[i].Offset, records[i].Partition)
		}
		return nil
	})
}

// recordLine is a record as drivers print it.
func recordLine(r *kgo.Record) string {
	var headers []string
	for _, h := range r.Headers {
		headers = append(headers, h.Key+"="+string(h.Value))
	}
	return fmt.Sprintf("%d\t%d\t%d\t%s\t%s\t%s", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, strings.Join(headers, ","), r.Value)
}

func (c *cluster) ordinaryTopic(tb testing.TB, name string) string {
	tb.Helper()
	testkit.Must(kadm.NewClient(testcluster.Kafka(tb, c.kafka)).CreateTopic(testkit.Context(tb), int32(matrixPartitions), -1, nil, name))(tb)
	return name
}

// producerKeys returns enough keys to reach every partition.
func producerKeys(prefix string) (keys []string) {
	for i := range 40 {
		keys = append(keys, fmt.Sprint(prefix, "-", i))
	}
	return keys
}

// awaitProduced returns an ordinary topic's records, once they include a driver's
// record for each key. It has to wait only for writes with acks=0.
func (c *cluster) awaitProduced(tb testing.TB, topic string, keys []string) (records []*kgo.Record) {
	tb.Helper()
	testkit.Eventually(tb, func() error {
		records = slices.Concat(testcluster.Read(tb, c.kafka, topic)...)
		for _, key := range keys {
			if !slices.ContainsFunc(records, func(r *kgo.Record) bool { return string(r.Key) == key && string(r.Value) == strings.Repeat(key, 100) }) {
				return fmt.Errorf("%s was sent, and is not among the %d records of %s", key, len(records), topic)
			}
		}
		return nil
	})
	return records
}
