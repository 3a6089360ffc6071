package kafkaproto

// InitProducerId, versions 0 to 4. From version 3 a producer may offer its old id,
// and without transactions it simply gets a new one.

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const noTransactions = "seqstream has no Kafka transactions; leave transactional.id unset, or use a mutation"

// The id is 62 random bits. That needs no replicated counter, and stays unique
// through any failover or restore.
func (*conn) initProducerID(_ context.Context, req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) error {
	if req.TransactionalID != nil && *req.TransactionalID != "" {
		resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = kerr.TransactionalIDAuthorizationFailed.Code, -1, -1
		return nil
	}
	resp.ProducerID = rand.Int64N(1 << 62)
	return nil
}
