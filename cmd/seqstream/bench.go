package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/seqstream/schema"
)

const benchTable = "seqstream_bench"

var benchSchema = schema.Schema{Tables: map[string]schema.Table{benchTable: {
	Fields:  schema.Fields{"key": schema.String(), "sentAt": schema.Int64(), "pad": schema.String()},
	ShardBy: "key", CommitOrdered: true, AppendOnly: true,
}}}

func benchCommand() *cobra.Command {
	var w workload
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure durable mutations a second, and latency to a Kafka consumer",
		Long: `Measure durable mutations a second, and latency to a Kafka consumer.

Each client inserts a row, waits for its commit, and inserts the next, while one
consumer reads them all. With --rate, latency counts from when a write was due.

It adds the table ` + benchTable + ` and drops it afterwards. The records stay in
seqstream.changes, so do not run it where that topic has readers.`,
		Args: takes(0),
	}
	flags := cmd.Flags()
	flags.IntVar(&w.Clients, "clients", 64, "writes in flight")
	flags.DurationVar(&w.duration, "duration", 10*time.Second, "how long to write")
	flags.IntVar(&w.Rate, "rate", 0, "mutations a second (default: as many as commit)")
	flags.IntVar(&w.Rows, "rows", 1, "rows in a mutation")
	flags.IntVar(&w.Keys, "keys", 100_000, "shard keys to write to; with 1, the other shards are idle")
	flags.BoolVar(&w.Merge, "merge", false, "read one stream in the order of commit timestamps")
	flags.IntVar(&w.Bytes, "size", 256, "bytes in a document")
	return onCluster(cmd, func(ctx context.Context, r remote, _ []string) error {
		if w.Clients < 1 || w.Rows < 1 || w.Keys < 1 || w.duration <= 0 || w.Rate < 0 || w.Bytes < minBenchBytes {
			return fmt.Errorf("--clients, --rows, --keys and --duration must be positive, and --size at least %d", minBenchBytes)
		}
		if err := r.extendSchema(ctx, benchSchema); err != nil {
			return err
		}
		report, err := w.run(ctx, r)
		dropped := r.editSchema(context.WithoutCancel(ctx), true, func(s *schema.Schema) { delete(s.Tables, benchTable) })
		if err == nil {
			err = r.printReport(report)
		}
		return errors.Join(err, dropped)
	})
}

func (p printer) printReport(r benchReport) error {
	if p.asJSON {
		return printJSON(p, r)
	}
	p.linef("%.0f durable mutations a second", r.PerSecond)
	p.linef("%s in %.1f s from %s, each of %s of %d bytes; the consumer got all %d records\n",
		count(r.Mutations, "mutation"), r.Seconds, count(r.Clients, "client"), count(r.Rows, "row"), r.Bytes, r.Records)
	row := func(name string, l latency) string {
		return fmt.Sprintf("%s\t%.2f\t%.2f\t%.2f", name, l.P50, l.P99, l.Max)
	}
	p.table("LATENCY, MS\tP50\tP99\tMAX",
		row("write to acknowledgement", r.Acknowledged), row("write to consumer", r.WriteToConsumer), row("commit to consumer", r.CommitToConsumer))
	return nil
}
