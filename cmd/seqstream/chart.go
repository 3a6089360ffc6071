package main

import (
	"math"
	"slices"
	"strings"

	"golang.org/x/text/width"
)

// series is a figure's recent values, oldest first. NaN is a sample that lacked it.
type series []float64

// last returns the latest n values, with NaN for those before the first.
func (s series) last(n int) series {
	return append(slices.Repeat(series{math.NaN()}, max(n-len(s), 0)), s[max(len(s)-n, 0):]...)
}

func (s series) peak() (peak float64) {
	for _, value := range s {
		if value > peak {
			peak = value
		}
	}
	return peak
}

// sparkline scales from zero to the peak. Only zero is drawn as the lowest bar.
func (s series) sparkline() string {
	bars, peak := []rune("▁▂▃▄▅▆▇█"), s.peak()
	return s.spell(func(value float64) rune {
		if value <= 0 {
			return bars[0]
		}
		return bars[max(int(math.Round(value/peak*float64(len(bars)-1))), 1)]
	})
}

// leaders shows the last digit of each node's id, and ! for none.
func (s series) leaders() string {
	return s.spell(func(node float64) rune {
		if node == 0 {
			return '!'
		}
		return '0' + rune(int(node)%10)
	})
}

func (s series) spell(glyph func(float64) rune) string {
	var out strings.Builder
	for _, value := range s {
		if math.IsNaN(value) {
			out.WriteByte(' ')
		} else {
			out.WriteRune(glyph(value))
		}
	}
	return out.String()
}

func runeWidth(r rune) int {
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// textWidth is the number of a terminal's columns that text takes, or a few more.
func textWidth(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

// clip makes text safe to show, and cuts it to a number of columns.
func clip(text string, columns int) string {
	if text = printable(text); textWidth(text) <= columns {
		return text
	}
	for at, r := range text {
		if columns -= runeWidth(r); columns < 1 {
			return text[:at] + "…"
		}
	}
	return text
}

// pad fills text to a number of columns: on the left, or if that is negative on the right.
func pad(text string, columns int) string {
	if columns < 0 {
		return text + strings.Repeat(" ", max(-columns-textWidth(text), 0))
	}
	return strings.Repeat(" ", max(columns-textWidth(text), 0)) + text
}
