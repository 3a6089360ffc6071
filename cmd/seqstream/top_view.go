package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/seqstream/internal/route"
)

// keptSamples is the width of the widest chart.
const keptSamples = 240

// Styles of a line, as a terminal's graphic renditions.
const (
	plainLine   = ""
	headingLine = "1"
	troubleLine = "31"
)

// topView is the latest sample, and the history of each figure in it.
type topView struct {
	colour  bool
	latest  sample
	history map[figure]series
}

// figure names a series: what is measured, and of what.
type figure struct{ name, of string }

// headline is a figure of the whole cluster.
type headline struct {
	name  string
	value func(traffic) *float64
	spell func(float64) string
}

var headlines = []headline{
	{"mutations/s", func(t traffic) *float64 { return &t.Mutations }, amount},
	{"latency p50", func(t traffic) *float64 { return t.P50 }, milliseconds},
	{"latency p99", func(t traffic) *float64 { return t.P99 }, milliseconds},
	{"failed/s", func(t traffic) *float64 { return &t.Failures }, amount},
	{"HTTP requests/s", func(t traffic) *float64 { return &t.Requests }, amount},
	{"Kafka records in/s", func(t traffic) *float64 { return &t.Produced }, amount},
	{"Kafka bytes out/s", func(t traffic) *float64 { return &t.KafkaSent }, byteSize},
}

func (g groupSample) key() string { return g.Topic + " " + g.Group }

// add forgets the history of whatever the sample lacks.
func (v *topView) add(s sample) {
	history, first := make(map[figure]series), v.history == nil
	note := func(name, of string, value float64) {
		if past := v.history[figure{name, of}]; !first { // which has no rates
			history[figure{name, of}] = append(past[max(len(past)+1-keptSamples, 0):], value)
		}
	}
	for _, h := range headlines {
		note(h.name, "", orNaN(h.value(s.traffic)))
	}
	for _, node := range s.Nodes {
		note("mutations", strconv.Itoa(node.ID), map[bool]float64{true: node.Mutations, false: math.NaN()}[node.Error == ""])
	}
	for _, shard := range s.Shards {
		note("leader", strconv.Itoa(shard.ID), float64(shard.Leader))
		note("changes", strconv.Itoa(shard.ID), shard.Changes)
		note("behind", strconv.Itoa(shard.ID), float64(shard.FollowerLag))
	}
	for _, g := range s.Groups {
		note("lag", g.key(), float64(g.Lag))
	}
	v.latest, v.history = s, history
}

func (v *topView) chart(name, of string, columns int) series {
	return v.history[figure{name, of}].last(min(max(columns, 0), keptSamples))
}

// screenRow is a line of the screen.
type screenRow struct{ style, text string }

// section is a table. Its rows are made only if they fit.
type section struct {
	heading string
	rows    int
	row     func(int) screenRow
}

// draw returns at most height lines of at most width columns.
func (v *topView) draw(width, height int) (lines []string) {
	width-- // a terminal treats its last column specially
	rows := []screenRow{v.title()}
	sections := []section{v.headlines(width), v.nodes(width), v.shards(width), v.groups(width)}
	for i, shown := range shareLines(sections, height-len(rows)) {
		s := sections[i]
		if shown == 0 {
			continue
		}
		if s.heading != "" {
			more := map[bool]string{true: fmt.Sprintf("  … and %d more", s.rows-shown)}[shown < s.rows]
			rows = append(rows, screenRow{}, screenRow{headingLine, s.heading + pad(more, width-textWidth(s.heading))})
		}
		for i := range shown {
			rows = append(rows, s.row(i))
		}
	}
	for _, r := range rows {
		text := clip(strings.TrimRight(r.text, " "), width)
		if v.colour && r.style != plainLine {
			text = "\x1b[" + r.style + "m" + text + "\x1b[m"
		}
		lines = append(lines, text)
	}
	return lines
}

// shareLines deals lines out to the sections in turn, and returns the rows that each gets.
func shareLines(sections []section, lines int) []int {
	shown := make([]int, len(sections))
	for dealt := true; dealt; {
		dealt = false
		for i, s := range sections {
			cost := 1
			if shown[i] == 0 && s.heading != "" {
				cost = 3 // with its heading, and a gap
			}
			if shown[i] < s.rows && cost <= lines {
				shown[i], lines, dealt = shown[i]+1, lines-cost, true
			}
		}
	}
	return shown
}

func (v *topView) title() screenRow {
	s := v.latest
	if s.Time.IsZero() {
		return screenRow{plainLine, "asking the nodes…"}
	}
	state := map[bool]screenRow{true: {headingLine, "healthy"}, false: {troubleLine, "NOT healthy"}}[s.Healthy]
	return screenRow{state.style, fmt.Sprintf("%s  cluster %s is %s  (q quits)", s.Time.Format(time.TimeOnly), s.Cluster, state.text)}
}

// joinCells joins cells, each padded to its width.
func joinCells(widths []int, cells ...string) string {
	for i := range min(len(widths), len(cells)) {
		cells[i] = pad(cells[i], widths[i])
	}
	return strings.Join(cells, "  ")
}

func (v *topView) headlines(width int) section {
	widths := []int{-18, 8}
	room := width - len(joinCells(widths, "", "", "", "peak 1023 MiB"))
	return section{rows: len(headlines), row: func(i int) screenRow {
		h := headlines[i]
		past := v.chart(h.name, "", room)
		peak := map[bool]string{true: "peak " + h.spell(past.peak())}[past.peak() > 0]
		return screenRow{plainLine, joinCells(widths, h.name, h.spell(v.chart(h.name, "", 1)[0]), past.sparkline(), peak)}
	}}
}

func (v *topView) nodes(width int) section {
	widths := []int{-4, -7, 5, 5, 8, 8, 8, 11}
	title := joinCells(widths, "NODE", "STATE", "LEADS", "CONNS", "DISK", "MEMORY", "P99", "MUTATIONS/S")
	nodes := troubleFirst(v.latest.Nodes, func(n nodeSample) bool { return n.Ready })
	return section{title, len(nodes), func(i int) screenRow {
		n, id := nodes[i], strconv.Itoa(nodes[i].ID)
		if n.Error != "" {
			return screenRow{troubleLine, joinCells(widths[:2], id, "down", n.Error)}
		}
		state := map[bool]screenRow{true: {plainLine, "ready"}, false: {troubleLine, "unready"}}[n.Ready]
		return screenRow{state.style, joinCells(widths, id, state.text, strconv.Itoa(n.Leads), amount(float64(n.Connections)), byteSize(float64(n.DataBytes)),
			byteSize(float64(n.MemoryBytes)), milliseconds(orNaN(n.P99)), amount(n.Mutations), v.chart("mutations", id, width-len(title)-2).sparkline())}
	}}
}

func (v *topView) shards(width int) section {
	room := max((width-51)/3, 0)
	widths := []int{-5, 8, 6, -room, 9, -room, 9}
	shards := troubleFirst(slices.DeleteFunc(slices.Clone(v.latest.Shards), func(s shardSample) bool { return s.ID == route.Meta && s.isWell() }), shardSample.isWell)
	return section{joinCells(widths, "SHARD", "REPLICAS", "LEADER", "", "CHANGES/S", "", "FOLL. LAG"), len(shards), func(i int) screenRow {
		s, id := shards[i], strconv.Itoa(shards[i].ID)
		return screenRow{map[bool]string{false: troubleLine}[s.isWell()], joinCells(widths,
			cmp.Or(map[int]string{route.Meta: "meta"}[s.ID], id), fmt.Sprintf("%d/%d", s.Available, s.Replicas),
			cmp.Or(map[int]string{0: "none"}[s.Leader], strconv.Itoa(s.Leader)), v.chart("leader", id, room).leaders(),
			amount(s.Changes), v.chart("changes", id, room).sparkline(),
			amount(float64(s.FollowerLag)), v.chart("behind", id, room).sparkline())}
	}}
}

func (v *topView) groups(width int) section {
	groups, names, topics := v.latest.Groups, len("GROUP"), len("TOPIC")
	for _, g := range groups {
		names, topics = max(names, textWidth(clip(g.Group, width/4))), max(topics, textWidth(clip(g.Topic, width/4)))
	}
	widths := []int{-names, -topics, 7}
	title := joinCells(widths, "GROUP", "TOPIC", "LAG")
	return section{title, len(groups), func(i int) screenRow {
		g := groups[i]
		return screenRow{plainLine, joinCells(widths, clip(g.Group, names), clip(g.Topic, topics), amount(float64(g.Lag)), v.chart("lag", g.key(), width-len(title)-2).sparkline())}
	}}
}

// troubleFirst keeps what is wrong on a screen that cannot hold everything.
func troubleFirst[T any](items []T, isWell func(T) bool) []T {
	rank := map[bool]int{true: 1}
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return rank[isWell(a)] - rank[isWell(b)] })
}

func orNaN(value *float64) float64 { return *cmp.Or(value, new(math.NaN())) }

// amount takes at most seven columns.
func amount(value float64) string {
	switch {
	case math.IsNaN(value):
		return "-"
	case value >= 999_999.5:
		return strings.ReplaceAll(humanize.SIWithDigits(value, 1, ""), " ", "")
	case value > 0 && value < 0.95:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return humanize.Comma(int64(math.Round(value)))
}

func milliseconds(value float64) string {
	switch {
	case math.IsNaN(value):
		return "-"
	case value >= 1000:
		return fmt.Sprintf("%.1f s", value/1000)
	}
	return fmt.Sprintf("%.1f ms", value)
}

func byteSize(bytes float64) string {
	if math.IsNaN(bytes) {
		return "-"
	}
	return humanize.IBytes(uint64(bytes))
}
