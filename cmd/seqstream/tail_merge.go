package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/consumer"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/seq"
)

// startAt is a consumer.Store that only says where to begin.
type startAt offsets

func (s startAt) Load(_ context.Context, shard int) (consumer.Position, bool, error) {
	return consumer.Position{Seq: seq.Seq(s[int32(shard)])}, true, nil
}

func (startAt) Save(context.Context, int, consumer.Position, consumer.Position) error { return nil }

// merged follows seqstream.changes in the order of commit timestamps.
func (r remote) merged(ctx context.Context, from offsets, handle consumer.Handler) error {
	config := consumer.Config{Merge: true, Store: startAt(from), Attempts: 1, Logger: slog.New(slog.NewTextHandler(r.notes, nil))}
	return consumer.Run(ctx, r.Client, config, handle)
}

func (t tail) runMerged(ctx context.Context, r remote) error {
	if t.shard != -1 || t.from != "start" && t.from != "end" {
		return errors.New("--merge reads every shard, from start or from end")
	}
	if err := t.checkMergeable(ctx, r); err != nil {
		return err
	}
	sub, err := r.subscribe(ctx, catalog.ChangesTopic)
	if err != nil {
		return err
	}
	sub.Close()
	from := map[string]offsets{"start": sub.starts, "end": sub.ends}[t.from]
	next, printed := maps.Clone(from), 0
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopIfDone := func() {
		if t.noFollow && maps.Equal(next, sub.ends) || t.limit > 0 && printed == t.limit {
			stop()
		}
	}
	stopIfDone()
	return r.merged(ctx, from, func(_ context.Context, commit consumer.Commit) (err error) {
		if shard := int32(commit.Shard); t.noFollow && int64(commit.Seq) > sub.ends[shard] {
			return nil
		}
		for i, change := range commit.Changes {
			if ctx.Err() == nil && err == nil && (t.topic == catalog.ChangesTopic || t.topic == change.Table) {
				err = r.printRecord(recordOf(commit, i), false)
				printed++
				stopIfDone()
			}
		}
		err = errors.Join(err, r.Flush())
		next[int32(commit.Shard)] = int64(commit.Seq)
		stopIfDone()
		return err
	})
}

func (t tail) checkMergeable(ctx context.Context, r remote) error {
	current, err := r.Schema(ctx)
	if _, isEvent := current.Schema.Events[t.topic]; err != nil || isEvent || t.topic == catalog.ChangesTopic || current.Schema.Tables[t.topic].CommitOrdered {
		return err
	}
	return fmt.Errorf("--merge takes a commitOrdered table or an event topic, and %q is neither", t.topic)
}

// recordOf gives one change of an unfiltered commit back as its record.
func recordOf(commit consumer.Commit, at int) *kgo.Record {
	change := commit.Changes[at]
	record := &kgo.Record{
		Topic: catalog.ChangesTopic, Partition: int32(commit.Shard), Offset: int64(commit.Seq) - int64(len(commit.Changes)-at), Value: change.Value,
	}
	if change.Key != "" {
		record.Key = []byte(change.Key)
	}
	headers := map[string]string{
		"table": change.Table, "op": string(change.Op), "commitSeq": fmt.Sprint(commit.Seq), "commitTs": commit.Ts.String(),
		"row": fmt.Sprint(at+1, "/", len(commit.Changes)),
	}
	maps.Copy(headers, change.Headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(headers[name])})
	}
	return record
}
