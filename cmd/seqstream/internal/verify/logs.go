package verify

// Partitions as they are on the wire, without a client's own checks and jumps.

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"example.com/seqstream/client"
	"example.com/seqstream/cmd/seqstream/internal/history"
	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/notify"
	"example.com/seqstream/seq"
)

func fetchByName() *kversion.Versions {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	return versions
}

// fetch returns the answer of whichever node leads the partition.
func (r *run) fetch(ctx context.Context, p history.Partition, offset int64, maxBytes int32) (got kmsg.FetchResponseTopicPartition, err error) {
	err = until(ctx, patience, func() error {
		limited, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		described, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.Topic}}}).RequestWith(limited, r.kafka)
		if err != nil || len(described.Topics[0].Partitions) != shards {
			return errors.Join(err, fmt.Errorf("%s has no metadata", p))
		}
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, Partitions: []kmsg.FetchRequestTopicPartition{
			{Partition: int32(p.Index), CurrentLeaderEpoch: -1, FetchOffset: offset, PartitionMaxBytes: maxBytes},
		}}}
		resp, err := req.RequestWith(limited, r.kafka.Broker(int(described.Topics[0].Partitions[p.Index].Leader)))
		if err != nil {
			return err
		}
		if got = resp.Topics[0].Partitions[0]; got.ErrorCode == kerr.NotLeaderForPartition.Code {
			return kerr.NotLeaderForPartition
		}
		return nil
	})
	return got, err
}

// probe reads from before the start of a trimmed topic, and from beyond any end.
func (r *run) probe(ctx context.Context) {
	const beyond = 1 << 40
	for shard := 0; notify.Sleep(ctx, 500*time.Millisecond); shard = (shard + 1) % shards {
		var probes []history.Probe
		p := history.Partition{Topic: string(brief), Index: shard}
		for offset := int64(beyond); offset >= 0; {
			got, err := r.fetch(ctx, p, offset, 1)
			if err != nil {
				break
			}
			refusal := kerr.ErrorForCode(got.ErrorCode)
			probes = append(probes, history.Probe{
				Asked: fmt.Sprintf("a fetch from offset %d of %s", offset, p), Answer: fmt.Sprint("the error ", refusal), Loud: errors.Is(refusal, kerr.PolicyViolation),
			})
			r.note(func(*history.History) { r.cuts[p] = append(r.cuts[p], got.LogStartOffset, got.HighWatermark) })
			if offset != beyond {
				break
			}
			offset = got.LogStartOffset - 1
		}
		if _, err := ledger.Changes(ctx, r.operator, client.Feed{Shard: shard, After: beyond}); !isPassing(err) {
			probes = append(probes, history.Probe{Asked: fmt.Sprint("a cursor past the end of shard ", shard), Answer: fmt.Sprint("the error ", err), Loud: errors.Is(err, client.ErrCursorLost)})
		}
		r.note(func(h *history.History) { h.Probes = append(h.Probes, probes...) })
	}
}

// readLog starts again if a trim overtakes it.
func (r *run) readLog(ctx context.Context, log *history.Log) error {
	for offset := int64(0); ; {
		got, err := r.fetch(ctx, log.Partition, offset, 8<<20)
		if err == nil && log.Keeping == history.Trimmed && got.LogStartOffset > offset {
			offset, log.Records, log.Cuts = got.LogStartOffset, nil, append(log.Cuts, got.LogStartOffset)
			continue
		}
		parsed, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &got, kgo.DefaultDecompressor(), nil)
		if err = errors.Join(err, parsed.Err); err != nil {
			return fmt.Errorf("read %s from offset %d: %w", log.Partition, offset, err)
		}
		for _, record := range parsed.Records {
			log.Records = append(log.Records, recordOf(record))
		}
		for rest := batch.Batch(got.RecordBatches); len(rest) > 0; rest = rest[rest.Size():] {
			offset, log.Cuts = rest.Next(), append(log.Cuts, rest.Next())
		}
		if len(got.RecordBatches) == 0 {
			log.Cuts = append(log.Cuts, got.HighWatermark)
			return nil
		}
	}
}

func sightingOf(record *kgo.Record) history.Sighting {
	content := slices.Concat(record.Key, record.Value)
	for _, header := range record.Headers {
		content = append(content, header.Value...)
	}
	return history.Sighting{Offset: record.Offset, Sum: crc32.ChecksumIEEE(content)}
}

// recordOf leaves as zero what it cannot read, and the checkers then find it wrong.
func recordOf(record *kgo.Record) history.Record {
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	out := history.Record{Sighting: sightingOf(record), Key: string(record.Key)}
	out.Write, out.Stamp = contentOf(record.Value)
	for _, header := range record.Headers {
		switch text := string(header.Value); header.Key {
		case "table":
			out.Table = text
		case "op":
			out.Deleted = text == "delete"
		case "commitSeq":
			out.Seq = seq.Seq(number(text))
		case "commitTs":
			out.Ts = seq.Timestamp(number(text))
		case "row":
			row, rows, _ := strings.Cut(text, "/")
			out.Row, out.Rows = int(number(row)), int(number(rows))
		}
	}
	return out
}

func contentOf(value []byte) (write int, at seq.Timestamp) {
	return int(gjson.GetBytes(value, "write").Int()), seq.Timestamp(gjson.GetBytes(value, "at").Int())
}
