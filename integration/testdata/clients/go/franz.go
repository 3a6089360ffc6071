package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzDriver job

func (d franzDriver) client(options ...kgo.Opt) *kgo.Client {
	if auth := (scram.Auth{User: d.user, Pass: d.password}); d.tls != nil {
		options = append(options, kgo.DialTLSConfig(d.tls), kgo.SASL(map[string]sasl.Mechanism{
			"SCRAM-SHA-256": auth.AsSha256Mechanism(), "SCRAM-SHA-512": auth.AsSha512Mechanism(),
			"PLAIN": plain.Auth{User: d.user, Pass: d.password}.AsMechanism(),
		}[d.mechanism]))
	}
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(d.brokers...))...))
	if d.tls != nil {
		check(client.Ping(context.Background())) // a producer would try a refused login again for ever
	}
	return client
}

func (d franzDriver) join(ctx context.Context) {
	announce := func(event string, partitions map[string][]int32) {
		for _, partition := range partitions[d.topic] {
			say(event, partition)
		}
	}
	options := []kgo.Opt{
		kgo.ConsumeTopics(d.topic), kgo.ConsumerGroup(d.settings["group.id"]),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, gained map[string][]int32) { announce("assigned", gained) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { announce("revoked", lost) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, lost map[string][]int32) {
			// This takes the place of the default callback, which commits and goes on if it cannot.
			_ = client.CommitUncommittedOffsets(context.Background())
			announce("revoked", lost)
		}),
	}
	if id := d.settings["group.instance.id"]; id != "" {
		options = append(options, kgo.InstanceID(id))
	}
	d.consume(ctx, options...)
}

func (d franzDriver) seek(ctx context.Context, since time.Time) {
	d.consume(ctx, kgo.ConsumeTopics(d.topic), kgo.ConsumeStartOffset(kgo.NewOffset().AfterMilli(since.UnixMilli())))
}

func (d franzDriver) resume(ctx context.Context, offset int64) {
	at := kgo.NewOffset().At(offset)
	d.consume(ctx, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{d.topic: {0: at, 1: at, 2: at, 3: at}}))
}

func (d franzDriver) consume(ctx context.Context, options ...kgo.Opt) {
	client := d.client(options...)
	defer client.Close()
	for fetches := client.PollFetches(ctx); ctx.Err() == nil; fetches = client.PollFetches(ctx) {
		check(fetches.Err())
		for r := range fetches.RecordsAll() {
			sayRecord(int(r.Partition), r.Offset, r.Timestamp, r.Key, r.Value, r.Headers, func(h kgo.RecordHeader) string { return h.Key + "=" + string(h.Value) })
		}
	}
}

func (d franzDriver) producer() (send func([]string) error, finish func() error, err error) {
	var options []kgo.Opt
	if acks, ok := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck()}[d.settings["acks"]]; ok {
		options = append(options, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite())
	}
	if codec, ok := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[d.settings["compression.type"]]; ok {
		options = append(options, kgo.ProducerBatchCompression(codec))
	}
	id := d.settings["transactional.id"]
	if id != "" {
		options = append(options, kgo.TransactionalID(id))
	}
	client := d.client(options...)
	if id != "" {
		err = client.BeginTransaction()
	}
	send = func(keys []string) error {
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: d.topic, Key: []byte(key), Value: valueOf(key)})
		}
		return client.ProduceSync(context.Background(), records...).FirstErr()
	}
	return send, func() error { client.Close(); return nil }, err
}
