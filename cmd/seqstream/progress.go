package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	// progressDelay keeps the bar from flashing up for work that is soon over.
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond
	barCells         = 24
	eraseLine        = "\r\x1b[K"
)

// unit is what a progress bar counts: a plural such as "rows", or one of these.
type unit string

const (
	inBytes unit = "bytes"
	// inTime shows only how long the work has taken, and what part of any total is done.
	inTime unit = ""
)

// progress is a bar on standard error, drawn only if that is a terminal. Any
// goroutine may add to done or set total. Stop it before printing the result.
type progress struct {
	label       string
	unit        unit
	done, total atomic.Int64

	mu       sync.Mutex
	terminal io.Writer // nil if there is none, and once stopped
	drawn    bool
}

// startProgress starts a bar. A total of 0 is an unknown one.
func startProgress(label string, total int64, u unit) *progress {
	p := &progress{label: printable(label), unit: u}
	p.total.Store(total)
	if isTerminal(os.Stderr) {
		p.terminal = os.Stderr
		go func(began time.Time) {
			for time.Sleep(progressDelay); p.draw(time.Since(began)); {
				time.Sleep(progressInterval)
			}
		}(time.Now())
	}
	return p
}

// isTerminal reports whether f is a terminal that can be drawn on.
func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// Write counts bytes, for io.TeeReader and io.MultiWriter.
func (p *progress) Write(b []byte) (int, error) {
	p.done.Add(int64(len(b)))
	return len(b), nil
}

// aside takes the bar off the screen while write prints whole lines.
func (p *progress) aside(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprintf(p.terminal, "%s", eraseLine)
		p.drawn = false
	}
	write()
}

// stop erases the bar. It may be called twice.
func (p *progress) stop() { p.aside(func() { p.terminal = nil }) }

func (p *progress) draw(elapsed time.Duration) (running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil {
		return false
	}
	line := []rune(p.line(elapsed))
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprintf(p.terminal, "%s%s", eraseLine, string(line))
	p.drawn = true
	return true
}

func (p *progress) line(elapsed time.Duration) string {
	done, total := p.done.Load(), p.total.Load()
	parts, clock := []string{p.label}, elapsed.Round(time.Second).String()
	if total > 0 {
		share := min(max(float64(done)/float64(total), 0), 1)
		full := int(share * barCells)
		parts = append(parts, strings.Repeat("█", full)+strings.Repeat("░", barCells-full), fmt.Sprintf("%3d%%", int(share*100)))
		if share > 0 {
			clock = time.Duration(float64(elapsed)*(1-share)/share).Round(time.Second).String() + " left"
		}
	}
	switch rate := float64(done) / elapsed.Seconds(); p.unit {
	case inTime:
	case inBytes:
		parts = append(parts, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(rate))+"/s")
	default:
		parts = append(parts, humanize.Comma(done)+" "+string(p.unit), humanize.Comma(int64(rate))+"/s")
	}
	return strings.Join(append(parts, clock), "  ")
}
