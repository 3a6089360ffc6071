package kafkaproto

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/testkit"
)

func (w *wire) listOffset(timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	req := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}
	return testkit.Must(req.RequestWith(w.t.Context(), w))(w.t).Topics[0].Partitions[0]
}

func (w *wire) epochEnd(epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}}},
	}}
	return testkit.Must(req.RequestWith(w.t.Context(), w))(w.t).Topics[0].Partitions[0]
}

func TestListOffsets(t *testing.T) {
	w := connect(t, newFakeCluster())
	for timestamp, want := range map[int64][3]int64{ // offset, time, epoch
		latest: {6, -1, 9}, earliest: {0, -1, 3}, maxTimestamp: {5, 500, 8}, 0: {0, 0, 3}, 150: {2, 200, 5}, 501: {-1, -1, -1},
	} {
		if got := w.listOffset(timestamp); got.ErrorCode != 0 || [3]int64{got.Offset, got.Timestamp, int64(got.LeaderEpoch)} != want {
			t.Errorf("timestamp %d gave %+v, want %v", timestamp, got, want)
		}
	}
}

func TestListOffsetsRefusesAPartitionNamedTwice(t *testing.T) {
	asks := []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1}, {Partition: 1, CurrentLeaderEpoch: -1}}
	req := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: asks}, {Topic: "t", Partitions: asks[:1]}}}
	got, invalid := testkit.Must(req.RequestWith(t.Context(), connect(t, newFakeCluster())))(t).Topics, kerr.InvalidRequest.Code
	if got[0].Partitions[0].ErrorCode != invalid || got[1].Partitions[0].ErrorCode != invalid || got[0].Partitions[1].ErrorCode == invalid {
		t.Errorf("got %+v", got)
	}
}

func TestOffsetForLeaderEpoch(t *testing.T) {
	w := connect(t, newFakeCluster())
	for asked, want := range map[int32][2]int64{ // epoch, end
		1: {1, 0}, 3: {3, 2}, 4: {3, 2}, 5: {5, 4}, 7: {5, 4}, 8: {8, 6}, 9: {9, 6}, 10: {-1, -1},
	} {
		if got := w.epochEnd(asked); got.ErrorCode != 0 || [2]int64{int64(got.LeaderEpoch), got.EndOffset} != want {
			t.Errorf("epoch %d gave %+v, want %v", asked, got, want)
		}
	}
}

func TestDeposedLeaderGivesNoOffsets(t *testing.T) {
	cluster := newFakeCluster()
	cluster.partitions[0].confirm = func() error { return errors.New("deposed") }
	w := connect(t, cluster)
	if listed, ended := w.listOffset(latest), w.epochEnd(9); listed.ErrorCode != notLeader || ended.ErrorCode != notLeader {
		t.Errorf("got %+v and %+v", listed, ended)
	}
}
