//go:build linux

package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"example.com/seqstream/internal/notify"
)

// processes returns the servers and their children, of which PostgreSQL has one a connection.
func (r *rig) processes() procfs.Procs {
	all, _ := procfs.AllProcs() // with none, the figures are 0, which the table shows
	return slices.DeleteFunc(all, func(p procfs.Proc) bool {
		stat, err := p.Stat()
		return err != nil || !slices.Contains(r.servers, stat.PID) && !slices.Contains(r.servers, stat.PPID)
	})
}

// watchMemory samples until stop, which returns the peaks in MiB. Shared pages count once.
func (r *rig) watchMemory() (stop func() (together, anonymous float64)) {
	var mostTogether, mostAnonymous uint64
	ctx, cancel := context.WithCancel(context.Background())
	var sampler sync.WaitGroup
	sampler.Go(func() {
		// The kernel walks every page for a set size, so that is read seldom.
		for tick := 0; notify.Sleep(ctx, 250*time.Millisecond); tick++ {
			for _, pid := range r.servers {
				if p, err := procfs.NewProc(pid); err == nil {
					status, _ := p.NewStatus() // its death fails the trial
					mostAnonymous = max(mostAnonymous, status.RssAnon)
				}
			}
			if tick%20 == 2 {
				var together uint64
				for _, p := range r.processes() {
					rollup, _ := p.ProcSMapsRollup() // a child may just have gone
					together += rollup.Pss
				}
				mostTogether = max(mostTogether, together)
			}
		}
	})
	return func() (float64, float64) {
		cancel()
		sampler.Wait()
		return float64(mostTogether) / (1 << 20), float64(mostAnonymous) / (1 << 20)
	}
}

func (r *rig) cpuSeconds() (sum float64) {
	for _, p := range r.processes() {
		stat, _ := p.Stat() // its death fails the trial
		sum += stat.CPUTime()
	}
	return sum
}

func idle(ctx context.Context, r *rig, _ *system) (figures, error) {
	notify.Sleep(ctx, r.Warm)
	before := r.cpuSeconds()
	notify.Sleep(ctx, r.Round)
	return figures{cpu: 100 * (r.cpuSeconds() - before) / r.Round.Seconds()}, nil
}
