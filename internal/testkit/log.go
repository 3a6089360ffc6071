package testkit

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
)

// Buffer is a bytes.Buffer for several goroutines.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Logger returns a logger that writes to b.
func (b *Buffer) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

// Transcript returns a buffer that is shown if the test fails.
func Transcript(tb testing.TB, title string) *Buffer {
	b := new(Buffer)
	tb.Cleanup(func() {
		if tb.Failed() && b.String() != "" {
			tb.Logf("%s:\n%s", title, b)
		}
	})
	return b
}

// Logger returns a logger whose lines are shown if the test fails.
func Logger(tb testing.TB) *slog.Logger { return Transcript(tb, "log").Logger() }
