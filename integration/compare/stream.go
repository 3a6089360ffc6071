//go:build linux

package main

// Work that goes from a write to a Kafka consumer.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/notify"
)

// streamWriters share PostgreSQL's 64 connections.
const streamWriters = 1024

// stream counts the documents that are written, and the records that come of them.
type stream struct {
	*system
	written, received atomic.Int64
}

// follow calls got for each record, while writing runs and until the consumer has them all.
func (s *stream) follow(ctx context.Context, got func(*kgo.Record), writing func(context.Context) error) error {
	consumer := s.kafka(kgo.ConsumeTopics(s.changes))
	defer consumer.Close()
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	reader.Go(func() {
		for ctx.Err() == nil {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				stop(err)
			}
			fetches.EachRecord(got)
			s.received.Add(int64(fetches.NumRecords()))
		}
	})
	if err := writing(ctx); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return s.drain(ctx)
}

func (s *stream) drain(ctx context.Context) error {
	return await(ctx, func(context.Context) error {
		if written, received := s.written.Load(), s.received.Load(); written != received {
			return fmt.Errorf("%d rows were acknowledged, and the consumer got %d", written, received)
		}
		return nil
	})
}

func (s *stream) writeOne(ctx context.Context, due time.Time) error {
	defer s.written.Add(1) // an error ends the trial
	return s.write(ctx, newDocuments(1, due))
}

// streamFully counts what the consumer gets. Writers wait while it is far behind, so its lag
// cannot grow.
func streamFully(ctx context.Context, r *rig, of *system) (got figures, _ error) {
	const maxLag = 20_000
	s, unread := &stream{system: of}, make(chan struct{}, maxLag)
	err := s.follow(ctx, func(*kgo.Record) {
		select {
		case <-unread:
		default: // a record too many, which the count shows
		}
	}, func(ctx context.Context) (err error) {
		got, err = r.measure(ctx, streamWriters, &s.received, func(ctx context.Context) error {
			select {
			case unread <- struct{}{}:
				return s.writeOne(ctx, time.Now())
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		return err
	})
	return got, err
}

// streamAt counts latency from when each write was due, so a stall delays all that it holds up.
func streamAt(rate int) work {
	return func(ctx context.Context, r *rig, of *system) (figures, error) {
		s := &stream{system: of}
		var latencies []time.Duration
		var warmRecords int64
		var undated error
		err := s.follow(ctx, func(record *kgo.Record) {
			due, err := dueOf(record.Value)
			latencies, undated = append(latencies, time.Since(due)), cmp.Or(undated, err)
		}, func(ctx context.Context) error {
			// What a cold system leaves behind is not held against it.
			if err := cmp.Or(s.writeAt(ctx, rate, r.Warm), s.drain(ctx)); err != nil {
				return err
			}
			warmRecords = s.written.Load()
			return s.writeAt(ctx, rate, r.Round)
		})
		if err := errors.Join(err, undated); err != nil {
			return nil, err
		}
		latencies = slices.Sorted(slices.Values(latencies[warmRecords:]))
		return figures{p99: latencies[(len(latencies)*99+99)/100-1].Seconds() * 1000}, nil
	}
}

func (s *stream) writeAt(ctx context.Context, rate int, length time.Duration) error {
	var issued atomic.Int64
	began := time.Now()
	return repeat(ctx, streamWriters, func(ctx context.Context) (bool, error) {
		after := time.Duration(issued.Add(1)) * time.Second / time.Duration(rate)
		if after > length || !notify.Sleep(ctx, after-time.Since(began)) {
			return false, ctx.Err()
		}
		return true, s.writeOne(ctx, began.Add(after))
	})
}

// dueOf reads a document's time, also where Debezium has made a string of it.
func dueOf(value []byte) (time.Time, error) {
	const digits = 19
	_, rest, _ := bytes.Cut(value, []byte("dueAt"))
	rest = bytes.TrimLeft(rest, `\": `)
	nanos, err := strconv.ParseInt(string(rest[:min(len(rest), digits)]), 10, 64)
	return time.Unix(0, nanos), err
}
