package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

const (
	chartWidth = 720
	barsLeft   = 140
	barsWidth  = 500
	rowHeight  = 22
)

var colours = map[role]string{ours: "#0b6bcb", peer: "#8b949e", baseline: "#c9d1d9", limit: "#c9d1d9"}

// chart draws, as SVG, the workloads that have a peer: a bar for each median and
// a line for its range. Each panel has its own scale, from zero.
func (r *report) chart() string {
	var body strings.Builder
	y := 0
	for _, results := range r.workloads() {
		if !slices.ContainsFunc(results, func(r result) bool { return r.benchmark.contestant.role == peer }) {
			continue
		}
		for _, m := range results[0].benchmark.workload.compared {
			y = panel(&body, y, results, m)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+rowHeight, html.EscapeString(r.Machine), &body)
}

// panel draws below y, and returns where it ended.
func panel(b *strings.Builder, y int, results []result, m metric) int {
	unit := headings[m] + ", shorter is better"
	if m == rate {
		unit = "operations a second, longer is better"
	}
	y += rowHeight * 3 / 2
	fmt.Fprintf(b, `<text x="10" y="%d"><tspan font-weight="bold">%s</tspan>: %s</text>`+"\n", y, html.EscapeString(results[0].Workload), unit)

	var longest float64
	for _, r := range results {
		longest = max(longest, r.Figures[m].Max)
	}
	x := func(value float64) float64 { return barsLeft + barsWidth*value/longest }
	for _, r := range results {
		f := r.Figures[m]
		y += rowHeight
		fmt.Fprintf(b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y, html.EscapeString(r.Contestant))
		fmt.Fprintf(b, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barsLeft, y-12, x(f.Median)-barsLeft, colours[r.benchmark.contestant.role])
		fmt.Fprintf(b, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, x(f.Min), y-4, x(f.Max))
		fmt.Fprintf(b, `<text x="%.1f" y="%d">%s</text>`+"\n", x(f.Max)+6, y, number(f.Median))
	}
	return y
}
