//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart is SVG: a bar for each row, from a ratio of 1, on a logarithmic axis.
func (have *results) chart() string {
	const top, rowHeight, width, origin, perDoubling, doublings = 50, 26, 1000, 690, 50, 5
	at := func(advantage float64) float64 {
		return origin + perDoubling*min(max(math.Log2(advantage), -3), doublings)
	}
	all := have.outcomes()
	bottom := top + rowHeight*len(all)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="20" font-weight="bold">How many times better seqstream does. A black mark is the goal.</text>
`, width, bottom+10)
	for times := 0.125; times <= 1<<doublings; times *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%[1]f" y="%[4]d" text-anchor="middle">%[5]g</text>`+"\n", at(times), top, bottom, top-6, times)
	}
	for i, o := range all {
		y, times, colour := top+rowHeight*i, o.advantage(o.ratio()), "#0072b2"
		if o.isShort() {
			colour = "#d55e00"
		}
		fmt.Fprintf(&svg, `<text x="10" y="%d">%s <tspan fill="#666">· %s</tspan></text>`, y+17, html.EscapeString(o.measure), html.EscapeString(o.against))
		fmt.Fprintf(&svg, `<path d="M%d %dH%.1f" stroke="%s" stroke-width="16"/>`, origin, y+13, at(times), colour)
		if o.goal != 0 {
			fmt.Fprintf(&svg, `<path d="M%.1f %dv22" stroke="black" stroke-width="2"/>`, at(o.advantage(o.goal)), y+2)
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%.2f</text>`+"\n", width-10, y+17, times)
	}
	return svg.String() + "</svg>\n"
}
