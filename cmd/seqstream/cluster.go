package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes and shards; the exit code is 0 if all is well",
		Args:  takes(0),
	}
	wait := cmd.Flags().Duration("wait", 0, "how long to wait for the cluster to be healthy")
	return group("cluster", "Look at the cluster", onCluster(cmd, func(ctx context.Context, r remote, _ []string) error {
		cluster, err := r.Cluster(ctx)
		for until := time.Now().Add(*wait); !cluster.Healthy && time.Now().Before(until) && ctx.Err() == nil; {
			time.Sleep(100 * time.Millisecond)
			cluster, err = r.Cluster(ctx)
		}
		if err == nil {
			err = r.printCluster(cluster)
		}
		if err == nil && !cluster.Healthy {
			return errors.New("the cluster is not healthy")
		}
		return err
	}))
}

func (p printer) printCluster(cluster client.Cluster) error {
	if p.asJSON {
		return printJSON(p, cluster)
	}
	p.linef("cluster %s is %s\n", cluster.ID, map[bool]string{true: "healthy", false: "NOT healthy"}[cluster.Healthy])
	rows := []string{"NODE\tSTATE\tHTTP\tKAFKA"}
	for _, node := range cluster.Nodes {
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s", node.ID, map[bool]string{true: "up", false: "down"}[node.Up], node.HTTP, node.Kafka))
	}
	p.table(rows...)
	rows = []string{"", "SHARD\tLEADER\tREPLICAS\tCOMMIT SEQ"}
	for _, shard := range cluster.Shards {
		leader := "none"
		if shard.Leader != 0 {
			leader = strconv.Itoa(shard.Leader)
		}
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%d", shard.ID, leader, joinInts(shard.Replicas), shard.CommitSeq))
	}
	p.table(rows...)
	return nil
}
