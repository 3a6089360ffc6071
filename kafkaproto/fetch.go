package kafkaproto

// Fetch, versions 4 to 16. Version 4 is the first with record batches, version 9
// adds the client's leader epoch, and version 13 names topics by id. Every
// answer has session id 0, so clients always send all their partitions.

import (
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/budget"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/topic"
)

// fetched is one partition of a fetch, and its place in the response.
type fetched struct {
	topic TopicRef
	ask   *kmsg.FetchRequestTopicPartition
	out   *kmsg.FetchResponseTopicPartition
}

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest, resp *kmsg.FetchResponse) error {
	if req.SessionID != 0 && req.SessionEpoch > 0 {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return nil
	}
	partitions := layOut(req, resp)
	if n := len(partitions); n > 1 {
		c.fetches++
		partitions = append(partitions[c.fetches%n:], partitions[:c.fetches%n]...)
	}
	wake := make(chan struct{}, 1)
	for _, f := range partitions {
		if p, err := c.cluster.Partition(f.topic, f.ask.Partition); err == nil {
			defer p.Watch(wake)()
		}
	}
	began, deadline := time.Now(), time.NewTimer(min(time.Duration(req.MaxWaitMillis)*time.Millisecond, limits.LongPoll))
	defer deadline.Stop()
	for expired := req.MaxWaitMillis <= 0; ; {
		if enough, err := c.fill(ctx, req, partitions); err != nil || enough || expired {
			return err
		}
		// A parked fetch keeps no records, and ends early if others need even its own room.
		dropped := c.held.records > 0
		for _, f := range partitions {
			f.out.RecordBatches = []byte{}
		}
		c.held.reply.Set(c.held.request)
		c.held.reply.Lend(budget.Grace-time.Since(began), func() { deadline.Reset(0) })
		select {
		case <-wake:
		case <-deadline.C:
			if expired = true; !dropped {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func layOut(req *kmsg.FetchRequest, resp *kmsg.FetchResponse) (partitions []fetched) {
	for _, topic := range req.Topics {
		outs := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions))
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: outs})
		for i := range outs {
			outs[i].Default()
			outs[i].Partition, outs[i].HighWatermark = topic.Partitions[i].Partition, -1
			partitions = append(partitions, fetched{TopicRef{topic.Topic, topic.TopicID}, &topic.Partitions[i], &outs[i]})
		}
	}
	return partitions
}

// fill reads every partition, and reports whether the answer is worth sending. Answers
// shrink as memory runs short, so that those who do not read theirs hold ever less.
func (c *conn) fill(ctx context.Context, req *kmsg.FetchRequest, partitions []fetched) (enough bool, _ error) {
	const leastBytes = 256 << 10
	total, share := 0, max(min(int(req.MaxBytes), limits.FetchBytes, max(c.options.Budget.Fetches.Free()/8, leastBytes)), 0)
	if err := c.held.reply.Take(ctx, share); err != nil {
		return false, err
	}
	for _, f := range partitions {
		isBehind := func() bool { return batch.End(f.out.RecordBatches, f.ask.FetchOffset) < f.out.HighWatermark }
		f.out.ErrorCode = c.read(ctx, f, min(int(f.ask.PartitionMaxBytes), share-total), false)
		// The first batch goes whatever its size, or a large one would block the reader.
		if f.out.ErrorCode == 0 && total+len(f.out.RecordBatches) == 0 && isBehind() {
			c.held.reply.Set(c.held.request)
			if err := c.held.reply.Take(ctx, limits.FetchBytes); err != nil {
				return false, err
			}
			f.out.ErrorCode = c.read(ctx, f, 0, true)
			c.held.reply.Set(c.held.request + max(share, len(f.out.RecordBatches)))
		}
		if f.out.ErrorCode != 0 || f.out.RecordBatches == nil {
			f.out.RecordBatches = []byte{} // nil would be sent as null
		}
		total += len(f.out.RecordBatches)
		// A read stops at a limit or at a segment's end, and waiting would not add to it.
		enough = enough || f.out.ErrorCode != 0 || isBehind()
	}
	c.held.records = total
	return enough || total >= int(req.MinBytes), nil
}

func (c *conn) read(ctx context.Context, f fetched, maxBytes int, atLeastOne bool) (code int16) {
	ask := f.ask
	p, code := c.lead(api.Read, f.topic, ask.Partition, ask.CurrentLeaderEpoch)
	if code != 0 {
		return code
	}
	// Clients answer "out of range" by jumping, so only a sure leader may say it.
	if _, end := p.Bounds(); ask.FetchOffset > end {
		if p, code = c.leadConfirmed(ctx, api.Read, f.topic, ask.Partition, ask.CurrentLeaderEpoch); code != 0 {
			return code
		}
	}
	batches, start, end, err := p.Read(ask.FetchOffset, max(maxBytes, 0), atLeastOne)
	if err != nil {
		return c.readFailed(f.topic, ask.Partition, err)
	}
	f.out.RecordBatches, f.out.LogStartOffset, f.out.HighWatermark, f.out.LastStableOffset = batches, start, end, end
	if lost := p.IsLost(ask.FetchOffset); lost || ask.FetchOffset < start || ask.FetchOffset > end {
		return c.outOfRange(f.topic, lost)
	}
	return 0
}

// outOfRange keeps a client from jumping over changes that it never saw. From
// history that a restore lost, it keeps a reader of an ordinary topic from that too.
func (c *conn) outOfRange(ref TopicRef, lost bool) int16 {
	topics := c.cluster.Topics()
	if t := ref.In(topics); t != nil && (t.IsOrdinary() && !lost || topics.Catalog.Policy(t.ID).Resets) {
		return kerr.OffsetOutOfRange.Code
	}
	// aiokafka hands only this code to the application. It retries the others at once
	// and for ever, and names itself nowhere but in its default client id.
	if strings.Contains(c.client.ID, "aiokafka") {
		return kerr.TopicAuthorizationFailed.Code
	}
	return topic.Overrun.Code
}
