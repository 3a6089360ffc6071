package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/document"
)

type tail struct {
	topic, from string
	// shard is -1 for all.
	shard           int32
	limit           int
	noFollow, merge bool
	// started, if set, is called once the starting offsets are fixed.
	started func()
}

func tailCommand() *cobra.Command {
	t := tail{topic: catalog.ChangesTopic}
	cmd := &cobra.Command{
		Use:   "tail [TOPIC]",
		Short: "Print a topic's records as they commit",
		Long: `Print a topic's records as they commit, through a Kafka consumer. The default
topic is seqstream.changes. There, an offset is also a _commitSeq: --from N gives
exactly the commits after N.

With --merge, the shards' commits come in the order of their timestamps. They are
read from seqstream.changes, and TOPIC picks one table's or event topic's.`,
		Example: "  seqstream tail orders --from end\n  seqstream tail --shard 2 --from 14 --no-follow -o json",
		Args:    takes(0, 1),
	}
	cmd.Flags().StringVar(&t.from, "from", "start", "where to begin: start, end, or an `OFFSET` in one shard")
	cmd.Flags().Int32Var(&t.shard, "shard", -1, "read only this shard, or this partition of an ordinary topic")
	cmd.Flags().IntVarP(&t.limit, "limit", "n", 0, "stop after this many records")
	cmd.Flags().BoolVar(&t.noFollow, "no-follow", false, "stop at what is committed now")
	cmd.Flags().BoolVar(&t.merge, "merge", false, "give one stream in the order of commit timestamps")
	cmd.Flag("shard").DefValue = "0" // keeps the -1 out of the help
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) error {
		if len(args) > 0 {
			t.topic = args[0]
		}
		if t.merge {
			return t.runMerged(ctx, r)
		}
		return t.run(ctx, r)
	})
}

func (t tail) run(ctx context.Context, r remote) error {
	sub, err := r.subscribe(ctx, t.topic)
	if err != nil {
		return err
	}
	defer sub.Close()
	next, err := t.startingOffsets(sub)
	if err != nil {
		return err
	}
	if sub.consume(t.topic, next); t.started != nil {
		t.started()
	}
	drained := func(shard int32, offset int64) bool { return t.noFollow && offset >= sub.ends[shard] }
	for printed := 0; r.Flush() == nil && ctx.Err() == nil; {
		if maps.DeleteFunc(next, drained); len(next) == 0 {
			break
		}
		records, err := sub.poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			if drained(record.Partition, record.Offset) {
				continue
			}
			next[record.Partition] = record.Offset + 1
			if err := r.printRecord(record, sub.ordinary); err != nil {
				return err
			}
			if printed++; printed == t.limit {
				return nil
			}
		}
	}
	return nil
}

func (t tail) startingOffsets(sub *subscription) (offsets, error) {
	from := maps.Clone(sub.starts)
	if t.from == "end" {
		from = maps.Clone(sub.ends)
	}
	if maps.DeleteFunc(from, func(shard int32, _ int64) bool { return t.shard != -1 && shard != t.shard }); len(from) == 0 {
		return nil, fmt.Errorf("%s has the shards 0 to %d", t.topic, len(sub.ends)-1)
	}
	if t.from == "start" || t.from == "end" {
		return from, nil
	}
	offset, err := strconv.ParseInt(t.from, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("--from is start, end or an offset, not %q", t.from)
	}
	if len(from) > 1 {
		return nil, errors.New("each shard counts its own offsets; name one with --shard")
	}
	for shard := range from {
		if from[shard] = offset; offset < sub.starts[shard] || offset > sub.ends[shard] {
			return nil, fmt.Errorf("shard %d of %s has the offsets %d to %d", shard, t.topic, sub.starts[shard], sub.ends[shard])
		}
	}
	return from, nil
}

func (p printer) printRecord(record *kgo.Record, ordinary bool) error {
	if ordinary {
		return p.printOrdinary(record)
	}
	value := jsontext.Value("null")
	if record.Value != nil {
		value = record.Value
	}
	if !p.asJSON {
		p.linef("%s", printable(fmt.Sprintf("shard %d  seq %s  row %s  %-7s  %s  %s  %s", record.Partition,
			header(record, "commitSeq"), header(record, "row"), header(record, "op"), header(record, "table"), record.Key, value)))
		return nil
	}
	out := struct {
		Topic   string            `json:"topic"`
		Shard   int32             `json:"shard"`
		Offset  int64             `json:"offset"`
		Key     *string           `json:"key"`
		Value   jsontext.Value    `json:"value"`
		Headers map[string]string `json:"headers"`
	}{record.Topic, record.Partition, record.Offset, nil, value, make(map[string]string)}
	if record.Key != nil {
		out.Key = new(string(record.Key))
	}
	for _, h := range record.Headers {
		out.Headers[h.Key] = string(h.Value)
	}
	return printJSON(p, out)
}

// printOrdinary shows bytes as text. In JSON, those that are not UTF-8 are in base64.
func (p printer) printOrdinary(record *kgo.Record) error {
	if !p.asJSON {
		p.linef("%s", printable(strings.ToValidUTF8(fmt.Sprintf("partition %d  offset %d  %s  %s", record.Partition, record.Offset, record.Key, record.Value), "\uFFFD")))
		return nil
	}
	var out, headers document.Object
	out.Add("topic", document.Quote(record.Topic))
	out.Add("partition", fmt.Sprint(record.Partition))
	out.Add("offset", fmt.Sprint(record.Offset))
	addBytes(&out, "key", record.Key)
	addBytes(&out, "value", record.Value)
	for _, h := range record.Headers {
		addBytes(&headers, h.Key, h.Value)
	}
	out.Add("headers", headers.String())
	p.linef("%s", printable(out.String()))
	return nil
}

func addBytes(to *document.Object, name string, value []byte) {
	switch {
	case value == nil:
		to.Add(name, "null")
	case utf8.Valid(value):
		to.Add(name, document.Quote(string(value)))
	default:
		to.Add(name+"Base64", document.Quote(base64.StdEncoding.EncodeToString(value)))
	}
}
