package kafkaproto

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/batch/batchtest"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/testkit"
)

func produceOne(from batch.Producer, value string) *kmsg.ProduceRequest {
	partition := kmsg.ProduceRequestTopicPartition{Records: batchtest.Sent(from, batch.Record{Value: value})}
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{partition}}}}
}

func (w *wire) produce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	return testkit.Must(req.RequestWith(w.t.Context(), w))(w.t).Topics[0].Partitions[0]
}

func TestProduceIsRefused(t *testing.T) {
	w := connect(t, newFakeCluster())
	for want, spoil := range map[*kerr.Error]func(*kmsg.ProduceRequest){
		kerr.InvalidTopicException:              func(r *kmsg.ProduceRequest) { r.Topics[0].Topic = catalog.ChangesTopic },
		kerr.UnknownTopicOrPartition:            func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = 2 },
		kerr.UnsupportedVersion:                 func(r *kmsg.ProduceRequest) { r.Version = 2 },
		kerr.InvalidRequiredAcks:                func(r *kmsg.ProduceRequest) { r.Acks = 2 },
		kerr.TransactionalIDAuthorizationFailed: func(r *kmsg.ProduceRequest) { r.TransactionID = new("x") },
		kerr.MessageTooLarge:                    func(r *kmsg.ProduceRequest) { *r = *produceOne(batch.Producer{}, string(make([]byte, 2<<20))) },
		kerr.CorruptMessage:                     func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Records[30]++ },
		kerr.InvalidRecord:                      func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Records = nil },
	} {
		req := produceOne(batch.Producer{}, "v")
		if spoil(req); w.produce(req).ErrorCode != want.Code || w.produce(req).BaseOffset != -1 {
			t.Errorf("got %+v, want %v", w.produce(req), want)
		}
	}
}

func TestBatchesInFlightDoNotOvertakeOneThatFailed(t *testing.T) {
	cluster := newFakeCluster()
	cluster.partitions[0].appendErrs = []error{api.Errorf(api.Unavailable, "not yet")}
	w := connect(t, cluster)
	for i, step := range []struct {
		sequence int32
		offset   int64
	}{{0, -1}, {1, -1}, {2, -1}, {0, 6}, {1, 7}} {
		if got := w.produce(produceOne(batch.Producer{ID: 1, First: step.sequence}, "v")); got.BaseOffset != step.offset || step.offset < 0 && got.ErrorCode != notLeader {
			t.Errorf("step %d gave %+v", i, got)
		}
	}
}

func TestBatchesInFlightDoNotOvertakeOneThatWasDamaged(t *testing.T) {
	w, damaged := connect(t, newFakeCluster()), produceOne(batch.Producer{ID: 1}, "v")
	damaged.Topics[0].Partitions[0].Records[batch.HeaderBytes]++
	if first, second := w.produce(damaged), w.produce(produceOne(batch.Producer{ID: 1, First: 1}, "v")); first.ErrorCode != kerr.CorruptMessage.Code || second.ErrorCode != notLeader {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestProducerWithoutAcksMayHangUpAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, req := newFakeCluster(), produceOne(batch.Producer{}, "v")
		w := connect(t, cluster)
		for req.Acks = 0; w.sent < 20; {
			w.send(req)
		}
		testkit.Check(t, w.Close())
		synctest.Wait()
		if _, end := cluster.partitions[0].Bounds(); end != 26 {
			t.Errorf("%d of 20 batches were appended", end-6)
		}
	})
}
