package main

import (
	"context"
	"errors"
	"log"
	"strconv"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaDriver job

func (d saramaDriver) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Net.TLS.Enable, config.Net.TLS.Config = d.tls != nil, d.tls
	config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = d.tls != nil, d.user, d.password
	if d.settings["sasl.handshake"] == "0" {
		config.Net.SASL.Version, config.ApiVersionsRequest = sarama.SASLHandshakeV0, false
	}
	return config
}

func (d saramaDriver) consumerConfig() *sarama.Config {
	sarama.Logger = log.Default() // by default, a consumer's errors go only here
	config := d.config()
	if d.settings["strict"] != "" {
		config.Consumer.Group.ResetInvalidOffsets, config.Consumer.Return.Errors = false, true
	}
	return config
}

func (d saramaDriver) join(ctx context.Context) {
	config := d.consumerConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if id := d.settings["group.instance.id"]; id != "" {
		config.Consumer.Group.InstanceId = id
		config.Consumer.Group.Session.Timeout = 45 * time.Second // a busy machine may not restart a member in the default 10 s
	}
	if d.settings["partition.assignment.strategy"] != "" {
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	}
	group := must(sarama.NewConsumerGroup(d.brokers, d.settings["group.id"], config))
	go func() { check(<-group.Errors()) }()
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{d.topic}, d); ctx.Err() == nil {
			check(err)
		}
	}
	check(group.Close())
}

func (saramaDriver) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaDriver) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (d saramaDriver) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	say("assigned", claim.Partition())
	defer say("revoked", claim.Partition())
	for m := range claim.Messages() {
		d.say(m)
		session.MarkMessage(m, "")
	}
	return nil
}

func (saramaDriver) say(m *sarama.ConsumerMessage) {
	sayRecord(int(m.Partition), m.Offset, m.Timestamp, m.Key, m.Value, m.Headers, func(h *sarama.RecordHeader) string { return string(h.Key) + "=" + string(h.Value) })
}

func (d saramaDriver) seek(ctx context.Context, since time.Time) {
	d.groupless(ctx, func(client sarama.Client, partition int32) int64 {
		return must(client.GetOffset(d.topic, partition, since.UnixMilli()))
	})
}

func (d saramaDriver) resume(ctx context.Context, offset int64) {
	d.groupless(ctx, func(sarama.Client, int32) int64 { return offset })
}

func (d saramaDriver) groupless(ctx context.Context, position func(sarama.Client, int32) int64) {
	client := must(sarama.NewClient(d.brokers, d.consumerConfig()))
	consumer := must(sarama.NewConsumerFromClient(client))
	var readers sync.WaitGroup
	for _, partition := range must(client.Partitions(d.topic)) {
		reader := must(consumer.ConsumePartition(d.topic, partition, position(client, partition)))
		go func() {
			for err := range reader.Errors() {
				check(err)
			}
		}()
		context.AfterFunc(ctx, reader.AsyncClose)
		readers.Go(func() {
			for m := range reader.Messages() {
				d.say(m)
			}
		})
	}
	readers.Wait()
	check(client.Close())
}

func (d saramaDriver) producer() (send func([]string) error, finish func() error, err error) {
	config := d.config()
	config.Producer.Return.Successes = true // a SyncProducer insists
	if acks := d.settings["acks"]; acks != "" {
		config.Producer.RequiredAcks = sarama.RequiredAcks(must(strconv.Atoi(acks)))
	}
	if codec := d.settings["compression.type"]; codec != "" {
		check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	}
	if id := d.settings["transactional.id"]; id != "" {
		config.Producer.Transaction.ID = id
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	producer, err := sarama.NewSyncProducer(d.brokers, config)
	if err != nil {
		return nil, nil, err
	}
	return func(keys []string) error {
		var messages []*sarama.ProducerMessage
		for _, key := range keys {
			messages = append(messages, &sarama.ProducerMessage{Topic: d.topic, Key: sarama.StringEncoder(key), Value: sarama.ByteEncoder(valueOf(key))})
		}
		err := producer.SendMessages(messages)
		if each, ok := errors.AsType[sarama.ProducerErrors](err); ok {
			return each[0] // the list itself tells only its length
		}
		return err
	}, producer.Close, nil
}
