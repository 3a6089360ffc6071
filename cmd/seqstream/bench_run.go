package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/catalog"
)

// minBenchBytes is the size of a document with no padding.
const minBenchBytes = len(`{"key":"k100000","sentAt":1000000000000000000,"pad":""}`)

type benchDoc struct {
	Key    string `json:"key"`
	SentAt int64  `json:"sentAt"`
	Pad    string `json:"pad"`
}

type workload struct {
	Clients  int  `json:"clients"`
	Rate     int  `json:"rate"`
	Rows     int  `json:"rowsPerMutation"`
	Bytes    int  `json:"documentBytes"`
	Keys     int  `json:"keys"`
	Merge    bool `json:"merge"`
	duration time.Duration
}

type benchReport struct {
	workload
	Seconds   float64 `json:"seconds"`
	Mutations int     `json:"mutations"`
	Records   int     `json:"records"`
	PerSecond float64 `json:"mutationsPerSecond"`

	Acknowledged    latency `json:"writeToAckMs"`
	WriteToConsumer latency `json:"writeToConsumerMs"`
	// CommitToConsumer starts at the commit timestamp, which is the leader's clock
	// when it proposed the entry. So it includes replication, and any clock skew.
	CommitToConsumer latency `json:"commitToConsumerMs"`
}

type latency struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

func latencyOf(samples []time.Duration) latency {
	slices.Sort(samples)
	at := func(percent int) float64 {
		return float64(samples[(len(samples)*percent+99)/100-1].Microseconds()) / 1000
	}
	return latency{at(50), at(99), at(100)}
}

func (w workload) run(ctx context.Context, r remote) (benchReport, error) {
	sub, err := r.subscribe(ctx, map[bool]string{false: benchTable, true: catalog.ChangesTopic}[w.Merge])
	if err != nil {
		return benchReport{}, err
	}
	defer sub.Close()

	// Rows take their padding from different places, so that it does not compress.
	var noise []byte
	for len(noise) < 1<<20+w.Bytes {
		noise = append(noise, rand.Text()...)
	}
	report := benchReport{workload: w}
	var acks, fromWrite, fromCommit []time.Duration
	var received atomic.Int64
	bar := startProgress("measuring", int64(w.duration), inTime)
	defer bar.stop()
	both, ctx := errgroup.WithContext(ctx)
	reading, stopReading := context.WithCancel(ctx)
	both.Go(func() error {
		return w.read(reading, r, sub, func(doc []byte, committedAt int64) {
			now := time.Now().UnixNano()
			fromWrite = append(fromWrite, time.Duration(now-gjson.GetBytes(doc, "sentAt").Int()))
			fromCommit = append(fromCommit, time.Duration(now-committedAt))
			received.Add(1)
		})
	})
	both.Go(func() (err error) {
		defer stopReading()
		began := time.Now()
		if acks, err = w.write(ctx, r.Client, string(noise), began, bar); err != nil {
			return err
		}
		report.Seconds = time.Since(began).Seconds()
		for until := time.Now().Add(30 * time.Second); received.Load() < int64(len(acks)*w.Rows) && time.Now().Before(until) && ctx.Err() == nil; {
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	if err := both.Wait(); err != nil {
		return report, err
	}
	if report.Mutations, report.Records = len(acks), len(fromWrite); report.Records != report.Mutations*w.Rows {
		return report, fmt.Errorf("%d rows were acknowledged, but the consumer got %d", report.Mutations*w.Rows, report.Records)
	}
	report.PerSecond = float64(report.Mutations) / report.Seconds
	report.Acknowledged, report.WriteToConsumer, report.CommitToConsumer = latencyOf(acks), latencyOf(fromWrite), latencyOf(fromCommit)
	return report, nil
}

// read calls got for each row, until ctx ends.
func (w workload) read(ctx context.Context, r remote, sub *subscription, got func(doc []byte, committedAt int64)) error {
	if w.Merge {
		return r.merged(ctx, sub.ends, func(_ context.Context, commit consumer.Commit) error {
			for _, change := range commit.Changes {
				if change.Table == benchTable {
					got(change.Value, int64(commit.Ts))
				}
			}
			return nil
		})
	}
	for sub.consume(benchTable, sub.ends); ctx.Err() == nil; {
		records, err := sub.poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			committedAt, _ := strconv.ParseInt(header(record, "commitTs"), 10, 64)
			got(record.Value, committedAt)
		}
	}
	return nil
}

// write returns the latency of each mutation.
func (w workload) write(ctx context.Context, c *client.Client, padding string, began time.Time, bar *progress) ([]time.Duration, error) {
	const table = client.Table[benchDoc](benchTable)
	var issued atomic.Int64
	acks := make([][]time.Duration, w.Clients)
	clients, ctx := errgroup.WithContext(ctx)
	for i := range acks {
		clients.Go(func() error {
			for ops := make([]client.Op, w.Rows); ; {
				due := time.Now()
				if w.Rate > 0 {
					due = began.Add(time.Duration(issued.Add(1)-1) * time.Second / time.Duration(w.Rate))
				}
				if due.Sub(began) >= w.duration && (w.Rate > 0 || len(acks[i]) > 0) {
					return nil
				}
				time.Sleep(time.Until(due))
				key := "k" + strconv.Itoa(100_000+mathrand.N(w.Keys))
				for row := range ops {
					ops[row] = table.Insert("", benchDoc{key, due.UnixNano(), padding[mathrand.N(1<<20):][:w.Bytes-minBenchBytes]})
				}
				if _, err := c.Write(ctx, key, ops...); err != nil {
					return err
				}
				acks[i] = append(acks[i], time.Since(due))
				bar.done.Store(int64(time.Since(began)))
			}
		})
	}
	err := clients.Wait()
	return slices.Concat(acks...), err
}
