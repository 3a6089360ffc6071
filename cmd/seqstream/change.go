package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

// change is a decided change of placement, which the cluster carries out by itself.
type change struct {
	label  string
	done   func(client.Cluster) bool
	result func(client.Cluster) string
}

func saying(format string, args ...any) func(client.Cluster) string {
	return func(client.Cluster) string { return fmt.Sprintf(format, args...) }
}

// changing runs a command whose first argument is a number, and follows its change.
func changing(cmd *cobra.Command, argument string, decide func(ctx context.Context, r remote, id int) (change, error)) *cobra.Command {
	noWait := cmd.Flags().Bool("no-wait", false, "return once the change is decided, before it is carried out")
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) error {
		id, err := strconv.Atoi(args[0])
		if err != nil {
			return fmt.Errorf("%s is a number, not %q", argument, args[0])
		}
		if err := r.ping(ctx); err != nil {
			return err
		}
		c, err := decide(ctx, r, id)
		if err != nil {
			return err
		}
		if *noWait {
			c.done, c.result = func(client.Cluster) bool { return true }, saying(`%s; "cluster status --wait 1h" waits for the end`, c.label)
		}
		cluster, err := r.await(ctx, c.label, c.done)
		switch {
		case ctx.Err() != nil:
			return errors.New(`stopped waiting; the change goes on, and "cluster status" shows it`)
		case err != nil:
			return err
		case r.asJSON:
			return printJSON(r.printer, cluster)
		}
		r.linef("%s", c.result(cluster))
		return nil
	})
}

// await polls the cluster until done, and shows how far the snapshots have come.
func (r remote) await(ctx context.Context, label string, done func(client.Cluster) bool) (client.Cluster, error) {
	bar := startProgress(label, 0, inTime)
	defer bar.stop()
	sent, size := make(map[[2]int]int64), make(map[[2]int]int64)
	for tick, remind := time.Tick(100*time.Millisecond), time.Tick(30*time.Second); ; {
		cluster, err := r.Cluster(ctx)
		if err != nil || done(cluster) {
			return cluster, err
		}
		for copying := range sent {
			sent[copying] = size[copying] // unless it is still listed
		}
		for _, s := range groupsOf(cluster) {
			for _, j := range s.Joining {
				if copying := [2]int{s.ID, j.Node}; j.TotalBytes > 0 {
					sent[copying], size[copying] = j.SentBytes, j.TotalBytes
				}
			}
		}
		bar.done.Store(sum(sent))
		bar.total.Store(sum(size))
		select {
		case <-tick:
		case <-remind:
			bar.aside(func() { r.notef("waiting: %s", strings.Join(cluster.Problems[:min(len(cluster.Problems), 3)], "; ")) })
		case <-ctx.Done():
			return cluster, ctx.Err()
		}
	}
}

func sum(bytes map[[2]int]int64) (total int64) {
	for _, n := range bytes {
		total += n
	}
	return total
}

func groupsOf(cluster client.Cluster) []client.Shard {
	return append([]client.Shard{cluster.Metadata}, cluster.Shards...)
}

func inPlace(s client.Shard) bool { return s.Leader != 0 && len(s.Joining)+len(s.Leaving) == 0 }

// settled reports whether no replica is on the move. Nodes may be down.
func settled(cluster client.Cluster) bool {
	return !slices.ContainsFunc(groupsOf(cluster), func(s client.Shard) bool { return !inPlace(s) })
}
