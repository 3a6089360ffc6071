package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

func clusterCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare each shard's replicas by hash; the exit code is 0 if they agree",
		Long: `Compare each shard's replicas by hash; the exit code is 0 if they agree.

One shard at a time, each replica reads all that it held at the same entry of the
log. Writes go on meanwhile.`,
		Args: takes(0),
	}
	return onCluster(cmd, func(ctx context.Context, r remote, _ []string) error {
		cluster, err := r.Cluster(ctx)
		if err != nil {
			return err
		}
		var checks []client.ShardCheck
		var failed int
		bar := startProgress("checking", int64(len(cluster.Shards)+1), "shards")
		defer bar.stop()
		for _, s := range groupsOf(cluster) {
			check, err := r.CheckShard(ctx, s.ID)
			if err != nil {
				return err
			}
			if checks = append(checks, check); !check.Equal {
				failed++
			}
			bar.done.Add(1)
		}
		bar.stop()
		err = printList(r.printer, checks, "SHARD\tNODES\tRESULT", func(c client.ShardCheck) []string {
			var nodes []int
			for _, replica := range c.Replicas {
				nodes = append(nodes, replica.Node)
			}
			return cells(strings.Replace(fmt.Sprint(c.Shard), "-1", "metadata", 1), joinInts(nodes), verdictOn(c))
		})
		if err == nil && failed > 0 {
			return fmt.Errorf("%s did not pass", count(failed, "shard"))
		}
		return err
	})
}

func verdictOn(c client.ShardCheck) string {
	if c.Equal {
		return "equal " + c.Replicas[0].Digest
	}
	votes := make(map[string]int)
	for _, replica := range c.Replicas {
		votes[replica.Digest]++
	}
	var findings []string
	for _, replica := range c.Replicas {
		switch {
		case replica.Error != "":
			findings = append(findings, fmt.Sprintf("node %d: %s", replica.Node, replica.Error))
		case 2*votes[replica.Digest] <= len(c.Replicas)-votes[""]:
			findings = append(findings, fmt.Sprintf("node %d DIFFERS: %s", replica.Node, replica.Digest))
		}
	}
	return strings.Join(findings, "; ")
}
