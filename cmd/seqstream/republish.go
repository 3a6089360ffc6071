package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

func republishCommand() *cobra.Command {
	var options client.RepublishOptions
	cmd := &cobra.Command{
		Use:   "republish TABLE",
		Short: "Write a table's rows again, unchanged, so that its topics carry them",
		Long: `Write a table's live rows again, unchanged, in small commits. Each gets a new
_commitSeq, and a record with op=read in every topic of the table. Other writes go
on meanwhile, and none is undone.`,
		Args: takes(1),
	}
	cmd.Flags().BoolVar(&options.Missing, "missing", false, "only the rows that have no _commitSeq")
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) error {
		bar := startProgress("republishing "+args[0], 0, "rows")
		options.Progress = func(rows int) { bar.done.Store(int64(rows)) }
		rows, err := r.Republish(ctx, args[0], options)
		bar.stop()
		switch {
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(r.printer, map[string]int{"rows": rows})
		}
		return r.done("republished %s of %s", count(rows, "row"), args[0])
	})
}
