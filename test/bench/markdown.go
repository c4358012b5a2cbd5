package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var headings = map[metric]string{rate: "a second", cpu: "CPU µs", p50: "p50 ms", p99: "p99 ms", pages: "pages", idleCPU: "% of a core", memory: "peak MB"}

// maxMemory is the most megabytes that a process of Amends should need.
const maxMemory = 150

// markdown has a table for each workload, padded to read well in a terminal too.
// withGoals adds a note to each figure that misses its goal.
func (r *report) markdown(withGoals bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s.\nEach figure is a median, with its range in brackets. A ratio above 1 is in Amends's favour.\n", r.Machine)
	for _, results := range r.workloads() {
		w, runs := results[0].benchmark.workload, results[0].Runs
		fmt.Fprintf(&b, "\n**%s**: %s. %d × %s operations.\n\n", w.name, w.about, len(runs), thousands(runs[0].Size))

		rows := [][]string{{""}}
		for _, m := range w.compared {
			if m != cpu {
				rows[0] = append(rows[0], headings[m])
			}
		}
		rows[0] = append(rows[0], "CPU µs (Go + PostgreSQL + Redis)", "peak MB", "ratio")
		for _, result := range results {
			rows = append(rows, result.row(withGoals))
		}
		b.WriteString(table(rows))
		if samples := runs[0].Samples; samples != nil {
			b.WriteString("\n" + sampleTable(samples))
		}
	}
	return b.String()
}

func (r result) row(withGoals bool) []string {
	row, compared := []string{r.Contestant}, r.benchmark.workload.compared
	for _, m := range compared {
		if f := r.Figures[m]; m != cpu {
			row = append(row, fmt.Sprintf("%s (%s–%s)", number(f.Median), number(f.Min), number(f.Max)))
		}
	}
	var ratios []string
	for _, c := range r.Comparisons {
		text := fmt.Sprintf("%.2f× %s", c.Ratio, c.Against)
		if len(compared) > 1 {
			text = headings[c.Metric] + ": " + text
		}
		if withGoals && c.Ratio < c.Goal {
			text += fmt.Sprintf(" (short of %.2g×)", c.Goal)
		}
		ratios = append(ratios, text)
	}
	if withGoals && r.benchmark.contestant.role == ours {
		ratios = append(ratios, r.missedBounds()...)
	}
	median := func(m metric) string { return number(r.Figures[m].Median) }
	return append(row,
		fmt.Sprintf("%s (%s + %s + %s)", median(cpu), median(goCPU), median(postgresCPU), median(redisCPU)),
		median(memory), strings.Join(ratios, "; "))
}

func (r result) missedBounds() (notes []string) {
	bounds := goal{memory: maxMemory}
	maps.Copy(bounds, r.benchmark.workload.bounds)
	for _, m := range slices.Sorted(maps.Keys(bounds)) {
		if m.advantage(r.Figures[m].Median, bounds[m]) < 1 {
			notes = append(notes, fmt.Sprintf("misses the goal of %s %s", number(bounds[m]), headings[m]))
		}
	}
	return notes
}

func sampleTable(samples []sample) string {
	rows := [][]string{{"seconds", "a second", "CPU µs", "memory MB", "outbox MB", "history MB", "inbox MB"}}
	for _, s := range samples {
		rows = append(rows, []string{
			number(s.Seconds), number(s.Rate), number(s.CPU), number(s.Memory), number(s.Outbox), number(s.History), number(s.Inbox),
		})
	}
	return table(rows)
}

// table lays rows out under the first.
func table(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell), 3)
		}
	}
	var b strings.Builder
	for n, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				b.WriteString("| " + strings.Repeat("-", width) + " ")
			}
			b.WriteString("|\n")
		}
	}
	return b.String()
}

func number(x float64) string {
	if x < 10 {
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return thousands(int(x + 0.5))
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

const resultsBegin, resultsEnd = "<!-- results: written by scripts/bench --docs docs -->\n", "<!-- end of results -->\n"

// publish puts the results between the markers in performance.md, and draws the
// chart beside it.
func (r *report) publish(dir string) error {
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), resultsBegin)
	_, after, found := strings.Cut(rest, resultsEnd)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", path, resultsBegin, resultsEnd)
	}
	if err := os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(r.chart()), 0o666); err != nil {
		return err
	}
	results := "![A chart of the tables below](performance.svg)\n\n" + r.markdown(false)
	return os.WriteFile(path, []byte(before+resultsBegin+"\n"+results+"\n"+resultsEnd+after), 0o666)
}
