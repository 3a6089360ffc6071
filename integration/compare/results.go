//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/seqstream/internal/disk"
)

// results has each round of each trial.
type results struct {
	Scale  scale
	Trials map[string][]figures
}

// loadResults starts afresh if there is no such file.
func loadResults(path string, of scale) (*results, error) {
	have := &results{of, make(map[string][]figures)}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return have, nil
	}
	if err == nil {
		err = json.Unmarshal(text, have)
	}
	if err == nil && have.Scale != of {
		err = fmt.Errorf("it is of -warm %v -round %v -rows %d; give those, or another file", have.Scale.Warm, have.Scale.Round, have.Scale.Rows)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return have, nil
}

func (have *results) save(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(have, "", " ")
	if err != nil {
		return err
	}
	return disk.Replace(path, text)
}

// sample is one figure from each round, in ascending order.
type sample []float64

func (have *results) sample(trial string, f figure) (s sample) {
	for _, round := range have.Trials[trial] {
		s = append(s, round[f])
	}
	slices.Sort(s)
	return s
}

func (s sample) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s sample) in(unit figure) string {
	number := func(n float64) string {
		if n < 100 {
			return fmt.Sprintf("%.1f", n)
		}
		return humanize.Comma(int64(n + 0.5))
	}
	text := strings.NewReplacer(" /", "/", " %", "%").Replace(number(s.median()) + " " + string(unit))
	if len(s) > 1 {
		text += fmt.Sprintf(" (%s to %s)", number(s[0]), number(s[len(s)-1]))
	}
	return text
}

// outcome is a row that has been measured.
type outcome struct {
	row
	mine, peer sample
}

func (have *results) outcomes() (all []outcome) {
	for _, r := range rows() {
		if o := (outcome{r, have.sample(r.ours.name, r.figure), have.sample(r.theirs.name, r.figure)}); o.mine != nil && o.peer != nil {
			all = append(all, o)
		}
	}
	return all
}

func (o outcome) ratio() float64 { return o.mine.median() / o.peer.median() }

// advantage turns a ratio so that more is better.
func (o outcome) advantage(ratio float64) float64 {
	if o.figure == perSecond {
		return ratio
	}
	return 1 / ratio
}

func (o outcome) isShort() bool { return o.goal != 0 && o.advantage(o.ratio()) < o.advantage(o.goal) }

// table is Markdown.
func (have *results) table() string {
	var text strings.Builder
	text.WriteString("| Measure | seqstream | Against | Its figure | Ratio | Goal |\n|---|---|---|---|---|---|\n")
	for _, o := range have.outcomes() {
		var goal string
		if o.goal != 0 {
			goal = fmt.Sprint(o.goal, ", ", map[bool]string{true: "missed", false: "met"}[o.isShort()])
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %.2f | %s |\n", o.measure, o.mine.in(o.figure), o.against, o.peer.in(o.figure), o.ratio(), goal)
	}
	var peak float64
	var during string
	for name := range have.Trials {
		if most := slices.Max(have.sample(name, anonymous)); strings.HasPrefix(name, "seqstream/") && most > peak {
			peak, during = most, name
		}
	}
	if during != "" {
		fmt.Fprintf(&text, "\nA node's anonymous memory peaked at %.0f MiB, in %s.\n", peak, during)
	}
	if s := have.sample(idleTrial, cpu); s != nil {
		fmt.Fprintf(&text, "Three idle nodes with 64 shards use %s in all.\n", s.in(cpu))
	}
	return text.String()
}
