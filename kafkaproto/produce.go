package kafkaproto

// Produce, versions 0 to 11. Those below 3 have no record batches and are refused,
// but librdkafka compresses only for a broker that lists them. Version 8 adds the
// error message. Whatever acks says, a batch is appended only once it is durable.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
)

const (
	readOnly = "this topic is a table's commit log and is read-only; write with POST /v1/mutations or the seqstream client"
	// writeTimeout is far beyond the time that a leader without a quorum lasts.
	writeTimeout = 30 * time.Second
)

func (c *conn) produce(ctx context.Context, req *kmsg.ProduceRequest, resp *kmsg.ProduceResponse) error {
	// A producer that wants no answer may hang up as soon as it has sent.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	c.produces, c.intake = c.produces+1, batch.Intake{}
	maps.DeleteFunc(c.owed, func(_ stream, d debt) bool { return c.produces > d.until })
	var finishers []func(context.Context)
	for _, topic := range req.Topics {
		outs := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		for i, ask := range topic.Partitions {
			outs[i].Default()
			outs[i].Partition, outs[i].BaseOffset = ask.Partition, -1
			if finish := c.startAppend(req, topic.Topic, ask.Records, &outs[i]); finish != nil {
				finishers = append(finishers, finish)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: outs})
	}
	for _, finish := range finishers {
		finish(ctx)
	}
	if req.Acks != 0 {
		return nil
	}
	for _, topic := range resp.Topics {
		for _, out := range topic.Partitions {
			if out.ErrorCode != 0 { // hanging up is the only way to tell
				return fmt.Errorf("%w: Produce to %s with acks=0: %w", errBadRequest, topic.Topic, kerr.ErrorForCode(out.ErrorCode))
			}
		}
	}
	return errNoResponse
}

// startAppend returns nil if out has its refusal already.
func (c *conn) startAppend(req *kmsg.ProduceRequest, name string, records []byte, out *kmsg.ProduceResponseTopicPartition) (finish func(context.Context)) {
	producer := batch.Producer{ID: -1}
	if len(records) >= batch.HeaderBytes {
		producer = batch.Batch(records).Producer()
	}
	from := stream{name, out.Partition, producer.ID, producer.Epoch}
	if d, owing := c.owed[from]; owing && producer.First > d.sequence {
		out.ErrorCode = notLeader
		return nil
	}
	delete(c.owed, from)
	settle := func(code int16) {
		if out.ErrorCode = code; producer.ID >= 0 && kerr.IsRetriable(kerr.ErrorForCode(code)) {
			c.owed[from] = debt{producer.First, c.produces + maxInFlight - 1}
		}
	}
	b, code, err := c.accept(req, name, records)
	if err != nil {
		out.ErrorMessage = new(err.Error())
		settle(code.Code)
		return nil
	}
	p, refusal := c.lead(api.Write, TopicRef{Name: name}, out.Partition, -1)
	if refusal != 0 {
		settle(refusal)
		return nil
	}
	wait := p.Append(b)
	return func(ctx context.Context) {
		appended, err := wait(ctx)
		code := codeOf(err)
		switch {
		case err == nil:
			out.BaseOffset, out.LogAppendTime = appended.Offset, appended.TimeMillis
		case api.Is(err, api.DiskFull):
			if out.ErrorMessage, code = new(err.Error()), kerr.KafkaStorageError.Code; req.Version < 4 {
				code = notLeader // as in Kafka, since these clients do not know the other
			}
		}
		settle(code)
		out.LogStartOffset, _ = p.Bounds()
	}
}

// A partition lets a producer that it does not know start at any sequence. So if a
// producer's first batch fails in passing, those that are in flight behind it must
// fail too, or they would overtake it.
type (
	stream struct {
		topic     string
		partition int32
		producer  int64
		epoch     int16
	}
	// debt is the batch that must come next, up to the Produce with this number.
	debt struct {
		sequence int32
		until    int
	}
)

// maxInFlight is how many requests an idempotent producer sends ahead.
const maxInFlight = 5

func (c *conn) accept(req *kmsg.ProduceRequest, name string, records []byte) (batch.Batch, *kerr.Error, error) {
	topics := c.cluster.Topics()
	t := topics.Named(name)
	switch {
	case c.onTopic(api.Write, topics, name) != 0:
		return nil, kerr.TopicAuthorizationFailed, fmt.Errorf("user %q lacks write on the topic", c.login.User)
	case req.Version < 3:
		return nil, kerr.UnsupportedVersion, batch.ErrOldMagic
	case req.Acks < -1 || req.Acks > 1:
		return nil, kerr.InvalidRequiredAcks, errors.New("acks is 0, 1 or -1")
	case req.TransactionID != nil && *req.TransactionID != "":
		return nil, kerr.TransactionalIDAuthorizationFailed, errors.New(noTransactions)
	case t == nil:
		return nil, kerr.UnknownTopicOrPartition, ErrUnknown
	case !t.IsOrdinary():
		return nil, kerr.InvalidTopicException, errors.New(readOnly)
	case int64(len(records)) > t.Number("max.message.bytes"):
		return nil, kerr.MessageTooLarge, fmt.Errorf("the batch has %d bytes, and the topic's max.message.bytes is %d", len(records), t.Number("max.message.bytes"))
	}
	switch b, err := c.intake.Accept(records, t.Compacts()); {
	case errors.Is(err, batch.ErrChecksum):
		return nil, kerr.CorruptMessage, err
	case errors.Is(err, batch.ErrTooLarge):
		return nil, kerr.MessageTooLarge, err
	default:
		return b, kerr.InvalidRecord, err
	}
}
