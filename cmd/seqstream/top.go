package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
)

const (
	minTopInterval = 100 * time.Millisecond
	// askTimeout is above the second for which a node's metrics wait for its peers.
	askTimeout = 2 * time.Second
)

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch rates, latency, lag and leaders",
		Long: `Watch rates, latency, lag and leaders, as small charts. q or Ctrl-C ends it.

With --count or -o json, or if the output is no terminal, it prints a line for each
sample instead. It reads /metrics at each node's advertised HTTP address, which
takes read on the cluster.`,
		Example: "  seqstream top\n  seqstream top --count 1 -o json | jq .groups",
		Args:    takes(0),
	}
	every := cmd.Flags().DurationP("interval", "i", time.Second, "time between samples")
	limit := cmd.Flags().IntP("count", "n", 0, "print this many samples, and stop")
	return onCluster(cmd, func(ctx context.Context, r remote, _ []string) error {
		switch {
		case *every < minTopInterval:
			return fmt.Errorf("--interval is at least %v", minTopInterval)
		case cmd.Flags().Changed("count") && *limit < 1:
			return errors.New("--count starts at 1")
		}
		cluster, err := r.Cluster(ctx)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		samples := r.watch(ctx, cluster.Nodes, *every, stop)
		if r.asJSON || *limit > 0 || !isTerminal(os.Stdout) {
			err = r.printSamples(samples, *limit)
		} else {
			err = showLive(ctx, samples)
		}
		if isDenial(context.Cause(ctx)) {
			return context.Cause(ctx)
		}
		return err
	})
}

// watch yields a sample at once, which has no rates, and then one for each interval.
// It calls deny, which ends ctx, if a node refuses the user.
func (r remote) watch(ctx context.Context, known []client.Node, every time.Duration, deny context.CancelCauseFunc) iter.Seq[sample] {
	return func(yield func(sample) bool) {
		var nodes atomic.Pointer[[]client.Node]
		nodes.Store(&known)
		go r.followNodes(ctx, &nodes, every)
		var m sampler
		for metrics, tick := newScraper(r.Client), time.Tick(every); ; {
			at, answers := time.Now(), metrics.askAll(ctx, *nodes.Load())
			for _, a := range answers {
				if isDenial(a.err) {
					deny(a.err)
				}
			}
			if ctx.Err() != nil || !yield(m.next(at, answers)) {
				return
			}
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	}
}

// followNodes runs apart from the samples, which a node that hangs would hold up.
func (r remote) followNodes(ctx context.Context, nodes *atomic.Pointer[[]client.Node], every time.Duration) {
	for tick := time.Tick(every); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		limited, cancel := context.WithTimeout(ctx, askTimeout)
		cluster, err := r.Cluster(limited)
		if cancel(); err != nil { // nobody can say who is down, so each is worth asking
			for _, node := range *nodes.Load() {
				node.Up = true
				cluster.Nodes = append(cluster.Nodes, node)
			}
		}
		nodes.Store(&cluster.Nodes)
	}
}

func (s scraper) askAll(ctx context.Context, nodes []client.Node) []answer {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := make([]answer, len(nodes))
	var scrapes sync.WaitGroup
	for i, node := range nodes {
		if answers[i] = (answer{node: node.ID, err: errors.New("its peers cannot reach it")}); !node.Up {
			continue
		}
		scrapes.Go(func() {
			a := &answers[i]
			a.scrape, a.err = s.scrape(ctx, node.HTTP)
			if failure, ok := errors.AsType[*url.Error](a.err); ok && failure.Timeout() {
				a.err = fmt.Errorf("%s does not answer", node.HTTP)
			} else if ok {
				a.err = failure.Err
			}
		})
	}
	scrapes.Wait()
	return answers
}

// printSamples prints limit samples, or all if that is 0.
func (p printer) printSamples(samples iter.Seq[sample], limit int) error {
	const columns = "%-8s  %11s  %8s  %7s  %7s  %10s  %9s  %12s  %5s  %7s"
	printed := -1
	for s := range samples {
		switch printed++; {
		case printed == 0 && p.asJSON: // the first has no rates
		case printed == 0:
			p.linef(columns, "TIME", "MUTATIONS/S", "FAILED/S", "P50-MS", "P99-MS", "PRODUCED/S", "GROUP-LAG", "FOLLOWER-LAG", "NODES", "LEADERS")
		case p.asJSON:
			if err := printJSON(p, s); err != nil {
				return err
			}
		default:
			p.linef(columns, s.summary()...)
		}
		if err := p.Flush(); err != nil || printed == limit && limit > 0 {
			return err
		}
	}
	return nil
}

func (s sample) summary() []any {
	var groupLag, followerLag int64
	var up, led, shards int
	for _, g := range s.Groups {
		groupLag += g.Lag
	}
	for _, node := range s.Nodes {
		if node.Error == "" {
			up++
		}
	}
	for _, shard := range s.Shards {
		if followerLag = max(followerLag, shard.FollowerLag); shard.ID >= 0 {
			shards, led = shards+1, led+min(shard.Leader, 1)
		}
	}
	number := func(value *float64, decimals int) string {
		if value == nil {
			return "-"
		}
		return strconv.FormatFloat(*value, 'f', decimals, 64)
	}
	return []any{
		s.Time.Format(time.TimeOnly), number(&s.Mutations, 0), number(&s.Failures, 0), number(s.P50, 2), number(s.P99, 2), number(&s.Produced, 0),
		fmt.Sprint(groupLag), fmt.Sprint(followerLag), fmt.Sprintf("%d/%d", up, len(s.Nodes)), fmt.Sprintf("%d/%d", led, shards),
	}
}
