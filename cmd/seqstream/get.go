package main

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

func getCommand() *cobra.Command {
	var key client.Key
	cmd := &cobra.Command{
		Use:     "get TABLE ID",
		Short:   "Print a document as JSON",
		Example: "  seqstream get orders o1 --shard-key d1",
		Args:    takes(2),
	}
	cmd.Flags().StringVar(&key.ShardKey, "shard-key", "", "the row's shard `KEY`, if the table is sharded by a field")
	cmd.Flags().BoolVar(&key.IncludeDeleted, "include-deleted", false, "also find a soft-deleted row")
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) error {
		key.ID = args[1]
		row, err := rawTable(args[0]).Get(ctx, r.Client, key)
		if err == nil {
			r.linef("%s", printable(string(row.Doc)))
		}
		return err
	})
}
