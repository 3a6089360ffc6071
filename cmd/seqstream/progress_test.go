package main

import (
	"strings"
	"testing"
	"time"
)

func TestProgressLines(t *testing.T) {
	for _, c := range []struct {
		done, total int64
		unit        unit
		want        string
	}{
		{5000, 0, "rows", "work  5,000 rows  500/s  10s"},
		{10 << 20, 40 << 20, inBytes, "work  ██████░░░░░░░░░░░░░░░░░░   25%  10 MiB  1.0 MiB/s  30s left"},
		{0, 4, inTime, "work  ░░░░░░░░░░░░░░░░░░░░░░░░    0%  10s"},
		{5, 4, inTime, "work  ████████████████████████  100%  0s left"},
	} {
		p := progress{label: "work", unit: c.unit}
		p.done.Store(c.done)
		p.total.Store(c.total)
		if got := p.line(10 * time.Second); got != c.want {
			t.Errorf("got %q, not %q", got, c.want)
		}
	}
}

func TestProgressMakesWayForOtherLines(t *testing.T) {
	var screen strings.Builder
	p := progress{label: "work", terminal: &screen}
	p.draw(time.Second)
	p.aside(func() { screen.WriteString("note\n") })
	p.draw(2 * time.Second)
	p.stop()
	p.draw(3 * time.Second)
	if got := strings.ReplaceAll(screen.String(), eraseLine, "<"); got != "<work  1s<note\n<work  2s<" {
		t.Errorf("%q", got)
	}
}
