//go:build external

package integration

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// Every partition has a record, and every group a live member that has read and
// committed its topic's.
func TestThousandPartitionsAndTwoHundredGroups(t *testing.T) {
	const topics, partitions, groups = 100, 10, 200
	c, ctx := startCluster(t, 1, "tables: {}"), t.Context()
	producer := testcluster.Kafka(t, c.kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var records []*kgo.Record
	for i := range topics {
		testkit.Must(kadm.NewClient(producer).CreateTopic(ctx, partitions, -1, nil, fmt.Sprint("t", i)))(t)
		for partition := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: fmt.Sprint("t", i), Partition: partition, Value: make([]byte, 1000)})
		}
	}
	testkit.Check(t, producer.ProduceSync(ctx, records...).FirstErr())
	var members errgroup.Group
	for i := range groups {
		member := testcluster.Kafka(t, c.kafka, kgo.ConsumerGroup(fmt.Sprint("g", i)), kgo.ConsumeTopics(fmt.Sprint("t", i%topics)))
		members.Go(func() error {
			for read, ctx := 0, testkit.Context(t); read < partitions; {
				fetches := member.PollFetches(ctx)
				if read += fetches.NumRecords(); fetches.Err() != nil {
					return fetches.Err()
				}
			}
			return member.CommitUncommittedOffsets(ctx)
		})
	}
	testkit.Check(t, members.Wait())

	replicas, resident := len(testcluster.Replicas(t, c.http[0])), memory(t, c.nodes[0].process, "VmRSS")
	if t.Logf("%d Raft groups, %.0f MiB resident", replicas, resident); replicas != 1+len(feed{}) || resident > 400 {
		t.Error("that is more than the metadata group and four shards, or than 400 MiB")
	}
}
