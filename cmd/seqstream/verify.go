package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/seqstream/cmd/seqstream/internal/lab"
	"example.com/seqstream/cmd/seqstream/internal/verify"
	"example.com/seqstream/internal/suggest"
)

func verifyCommand() *cobra.Command {
	var o verify.Options
	var parent string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check each guarantee on a local cluster, under faults",
		Long: `Start three nodes of this binary on loopback, work them while faults happen, and
check what the clients saw against each guarantee. It touches no other cluster.

It exits with 1 on a violation, and keeps the history and the nodes' logs and data.
Power loss and a full disk need FUSE, on Linux.

The faults are: ` + strings.Join(verify.Kinds(), ", ") + ".",
		Example: "  seqstream verify\n  seqstream verify --duration 30m --seed 7\n  seqstream verify --faults kill-leader,power-loss-all",
		Args:    takes(0),
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.Duration, "duration", time.Minute, "how long the faults go on; each kind gets a turn in any case")
	flags.DurationVar(&o.Calm, "calm", 10*time.Second, "how long the cluster is under full load before the first fault")
	flags.Uint64Var(&o.Seed, "seed", 0, "fixes the writes and the faults, but not their timing (default: random)")
	flags.IntVar(&o.Rate, "rate", 500, "mutations a second during the faults; 0 is all that the cluster takes")
	flags.StringSliceVar(&o.Faults, "faults", nil, "the `KIND,...` of faults to make, or none (default: all)")
	flags.BoolVar(&o.PlainDisks, "plain-disks", false, "use plain directories, which have real syncs and lose no power")
	flags.StringVar(&o.SkipSyncs, "skip-syncs", "", "ignore the syncs of files whose path has `TEXT`, to see power loss break a guarantee")
	flags.StringVar(&parent, "dir", "", "`DIR` to work under (default: the system's temporary one)")

	node := serveCommand()
	node.Use, node.Hidden, node.PreRun = "node", true, func(cmd *cobra.Command, _ []string) { go lab.Obey(cmd.InOrStdin()) }
	cmd.AddCommand(node)
	return printing(cmd, func(ctx context.Context, out printer, _ []string) (err error) {
		if o.Faults, err = faultsOf(o.Faults); err != nil {
			return err
		}
		if o.Rate < 0 || o.Duration < 0 || o.Calm < 0 {
			return errors.New("--rate, --duration and --calm cannot be negative")
		}
		if !flags.Changed("seed") {
			o.Seed = rand.Uint64N(1e6)
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		if o.Dir, err = os.MkdirTemp(parent, "seqstream-verify-"); err != nil {
			return err
		}
		o.Command, o.Progress = []string{self, "verify", "node"}, func(line string) { out.notef("%s %s", time.Now().Format(time.TimeOnly), line) }
		return runVerify(ctx, out, o)
	})
}

func faultsOf(named []string) ([]string, error) {
	for _, name := range named {
		if name != "none" && !slices.Contains(verify.Kinds(), name) {
			return nil, fmt.Errorf("there is no fault %q%s", name, cmp.Or(suggest.Closest(name, verify.Kinds()), "; see seqstream verify --help"))
		}
	}
	if len(named) == 0 {
		return verify.Kinds(), nil
	}
	return named, nil
}

func runVerify(ctx context.Context, out printer, o verify.Options) error {
	o.Progress(fmt.Sprintf("seed %d, in %s", o.Seed, o.Dir))
	report, err := verify.Run(ctx, o)
	switch {
	case ctx.Err() != nil:
		return errors.Join(errors.New("interrupted, with no verdict"), os.RemoveAll(o.Dir))
	case err != nil:
		return fmt.Errorf("%w; the nodes' logs are in %s", err, o.Dir)
	case out.asJSON:
		err = printJSON(out, report)
	default:
		printReport(out, report)
	}
	if !report.Failed() {
		return errors.Join(err, os.RemoveAll(o.Dir))
	}
	return errors.Join(err, report.SaveHistory(filepath.Join(o.Dir, "history.json.gz")),
		fmt.Errorf("a guarantee was violated with --seed %d; the history and the nodes' logs and data are in %s", o.Seed, o.Dir))
}

func printReport(out printer, report *verify.Report) {
	rows := []string{"GUARANTEE\tVERDICT\tCHECKS"}
	for _, v := range report.Verdicts {
		verdict := "holds"
		if v.Violations > 0 {
			verdict = "VIOLATED " + count(v.Violations, "time")
		} else if v.Checks == 0 {
			verdict = "not tested"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", v.Guarantee, verdict, humanize.Comma(int64(v.Checks))))
	}
	for _, counts := range []struct {
		heading string
		byKind  map[string]int
	}{{"OPERATIONS", report.Operations}, {"FAULTS", report.Faults}} {
		out.table(rows...)
		out.linef("")
		total := 0
		rows = []string{counts.heading + "\tCOUNT"}
		for _, kind := range slices.Sorted(maps.Keys(counts.byKind)) {
			rows, total = append(rows, kind+"\t"+humanize.Comma(int64(counts.byKind[kind]))), total+counts.byKind[kind]
		}
		rows = append(rows, "in all\t"+humanize.Comma(int64(total)))
	}
	out.table(rows...)
	out.linef("")
	for _, kind := range slices.Sorted(maps.Keys(report.Untried)) {
		out.linef("Not tried: %s, since %s.", kind, report.Untried[kind])
	}
	out.linef("Seed %d, %.0f s. Before the faults, %.0f s of full load took %s and %s.",
		report.Seed, report.Seconds, report.Calm.Seconds, count(report.Calm.Mutations, "mutation"), count(report.Calm.Elections, "election"))
	if w, c := report.Writes, report.Consumers; w.Count > 0 {
		out.linef("After %s of a leader (median, 95th percentile, worst): writes went on in %.2f, %.2f and %.2f s, and a consumer in %.2f, %.2f and %.2f s.",
			count(w.Count, "kill"), w.Median, w.P95, w.Worst, c.Median, c.P95, c.Worst)
	}
	for _, v := range report.Verdicts {
		if v.Violations > 0 {
			out.linef("\n%s: %s", v.Guarantee, v.Evidence)
		}
	}
}
