package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
)

type segmentDriver job

func (d segmentDriver) dialer() *kafka.Dialer {
	dialer := *kafka.DefaultDialer
	if d.tls != nil {
		dialer.TLS, dialer.SASLMechanism = d.tls, plain.Mechanism{Username: d.user, Password: d.password}
	}
	return &dialer
}

func (d segmentDriver) join(ctx context.Context) {
	// A Reader tells of its assignment only in its log.
	var owned [][]string
	partitions := regexp.MustCompile(`partition:(\d+)`)
	watch := func(format string, args ...any) {
		if format != "subscribed to topics and partitions: %+v" {
			return
		}
		for _, match := range owned {
			say("revoked", match[1])
		}
		owned = partitions.FindAllStringSubmatch(fmt.Sprintf(format, args...), -1)
		for _, match := range owned {
			say("assigned", match[1])
		}
	}
	d.consume(ctx, kafka.NewReader(kafka.ReaderConfig{
		Brokers: d.brokers, Dialer: d.dialer(), Topic: d.topic, GroupID: d.settings["group.id"], Logger: kafka.LoggerFunc(watch), ErrorLogger: log.Default(),
	}))
}

func (d segmentDriver) seek(ctx context.Context, since time.Time) {
	d.groupless(ctx, func(reader *kafka.Reader) error { return reader.SetOffsetAt(ctx, since) })
}

func (d segmentDriver) resume(ctx context.Context, offset int64) {
	d.groupless(ctx, func(reader *kafka.Reader) error { return reader.SetOffset(offset) })
}

func (d segmentDriver) groupless(ctx context.Context, position func(*kafka.Reader) error) {
	var readers sync.WaitGroup
	for _, partition := range must(d.dialer().LookupPartitions(ctx, "tcp", d.brokers[0], d.topic)) {
		reader := kafka.NewReader(kafka.ReaderConfig{Brokers: d.brokers, Dialer: d.dialer(), Topic: d.topic, Partition: partition.ID, ErrorLogger: log.Default()})
		check(position(reader))
		readers.Go(func() { d.consume(ctx, reader) })
	}
	readers.Wait()
}

func (segmentDriver) consume(ctx context.Context, reader *kafka.Reader) {
	for m, err := reader.FetchMessage(ctx); ctx.Err() == nil; m, err = reader.FetchMessage(ctx) {
		if errors.Is(err, kafka.PolicyViolation) {
			check(err) // it comes once, and then the Reader reconnects and jumps
		} else if err != nil {
			log.Print(err) // the third failure to reach a leader is handed over, and the Reader goes on trying
			continue
		}
		sayRecord(m.Partition, m.Offset, m.Time, m.Key, m.Value, m.Headers, func(h kafka.Header) string { return h.Key + "=" + string(h.Value) })
		// ReadMessage would wait for a commit after every record.
		if reader.Config().GroupID != "" && m.Offset == m.HighWaterMark-1 {
			if err := reader.CommitMessages(context.Background(), m); err != nil {
				log.Print(err) // it looks for another coordinator only as it rejoins, and then reads again
			}
		}
	}
	check(reader.Close())
}

func (d segmentDriver) producer() (send func([]string) error, finish func() error, err error) {
	writer := &kafka.Writer{Addr: kafka.TCP(d.brokers...), Topic: d.topic}
	if d.tls != nil {
		writer.Transport = &kafka.Transport{TLS: d.tls, SASL: d.dialer().SASLMechanism}
	}
	if acks := d.settings["acks"]; acks != "" {
		writer.RequiredAcks = kafka.RequiredAcks(must(strconv.Atoi(acks)))
	}
	if codec := d.settings["compression.type"]; codec != "" {
		check(writer.Compression.UnmarshalText([]byte(codec)))
	}
	return func(keys []string) error {
		var messages []kafka.Message
		for _, key := range keys {
			messages = append(messages, kafka.Message{Key: []byte(key), Value: valueOf(key)})
		}
		return writer.WriteMessages(context.Background(), messages...)
	}, writer.Close, nil
}
