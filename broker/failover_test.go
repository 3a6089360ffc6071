package broker_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/testcluster"
	"example.com/seqstream/internal/testkit"
)

// A consumer's position, and all that it may check it against, outlives leaders.
func TestKafkaPositionsSurviveLeaderChanges(t *testing.T) {
	t.Parallel()
	c, ctx := testcluster.Start(t, 3, jobsSchema), testkit.Context(t)
	consumer := testcluster.Kafka(t, c.Kafka, kgo.ConsumeTopics("jobs"))
	var records []*kgo.Record
	for round := range 3 {
		testkit.Must(c.Client.Write(ctx, "", jobs.Insert(fmt.Sprint(round, "a"), nil), jobs.Insert(fmt.Sprint(round, "b"), nil)))(t)
		for len(records) < 2*(round+1) {
			fetches := consumer.PollFetches(ctx)
			testkit.Check(t, fetches.Err())
			records = append(records, fetches.Records()...)
		}
		old := c.Leader(0)
		c.Stop(old)
		c.Leader(0)
		if end := testcluster.Ends(t, consumer, "jobs")[0]; end != int64(len(records)) {
			t.Fatalf("the new leader's end is %d, after %d records were read", end, len(records))
		}
		c.Resume(old)
		c.Settle()
	}

	for i, record := range records {
		if want := fmt.Sprint(i/2, string(rune('a'+i%2))); record.Offset != int64(i) || string(record.Key) != want {
			t.Fatalf("record %d is %s, at offset %d", i, record.Key, record.Offset)
		}
		if i >= 2 && record.LeaderEpoch <= records[i-2].LeaderEpoch {
			t.Errorf("record %d has epoch %d, and one of an earlier leader has %d", i, record.LeaderEpoch, records[i-2].LeaderEpoch)
		}
		ask := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "jobs", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: record.LeaderEpoch}}},
		}}
		var got kmsg.OffsetForLeaderEpochResponseTopicPartition
		testkit.Eventually(t, func() error {
			resp, err := ask.RequestWith(ctx, consumer)
			if err != nil {
				return err
			}
			got = resp.Topics[0].Partitions[0]
			return kerr.ErrorForCode(got.ErrorCode)
		})
		if got.LeaderEpoch != record.LeaderEpoch || got.EndOffset != int64(i/2*2+2) {
			t.Errorf("the epoch of record %d, %d, ends at %+v", i, record.LeaderEpoch, got)
		}
	}
}
