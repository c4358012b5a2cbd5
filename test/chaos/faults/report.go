package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
)

// A Report is the outcome of one run.
type Report struct {
	Seed      uint64       `json:"seed"`
	Transport message.Mode `json:"transport"`
	Seconds   float64      `json:"seconds"`
	// Backlog is the work that was left after the last fault, and RecoverySeconds is
	// how long it took to finish.
	Backlog         int          `json:"backlog"`
	RecoverySeconds float64      `json:"recovery_seconds"`
	Faults          map[Kind]int `json:"faults"`
	Frames          FrameCounts  `json:"frames"`
	Totals          []Total      `json:"totals"`
	// RarePaths counts the messages that took each of the engine's rare paths.
	RarePaths  []Total           `json:"rare_paths"`
	Violations []stack.Violation `json:"violations"`
}

// A Total is one figure from a workload's books.
type Total struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// Count returns how many violations did the given harm.
func (r Report) Count(harm stack.Harm) (n int) {
	for _, v := range r.Violations {
		if v.Harm == harm {
			n++
		}
	}
	return n
}

// longRun is how long a run must be for every rare path to be expected.
const longRun = 2 * time.Minute

// MissedPaths names the rare paths that a long run never reached, and so did not test.
func (r Report) MissedPaths() (names []string) {
	for _, path := range r.RarePaths {
		if path.Count == 0 && r.Seconds >= longRun.Seconds() {
			names = append(names, path.Name)
		}
	}
	return names
}

func joinTotals(totals []Total) string {
	var texts []string
	for _, t := range totals {
		texts = append(texts, fmt.Sprintf("%d %s", t.Count, t.Name))
	}
	return strings.Join(texts, ", ")
}

// shown is how many violations the text lists.
const shown = 20

func (r Report) String() string {
	var faults, harms []string
	for _, kind := range slices.Sorted(maps.Keys(r.Faults)) {
		faults = append(faults, fmt.Sprintf("%s ×%d", kind, r.Faults[kind]))
	}
	for _, harm := range []stack.Harm{stack.Lost, stack.Doubled, stack.Stuck, stack.Mismatched, stack.Disordered, stack.Broken} {
		harms = append(harms, fmt.Sprintf("%d %s", r.Count(harm), harm))
	}
	var b strings.Builder
	for _, v := range r.Violations[:min(len(r.Violations), shown)] {
		fmt.Fprintf(&b, "%s: %s: %s\n", v.Harm, v.Subject, v.Detail)
	}
	if more := len(r.Violations) - shown; more > 0 {
		fmt.Fprintf(&b, "and %d more, which --json lists\n", more)
	}
	f := r.Frames
	fmt.Fprintf(&b, "run     seed %d, %s, %gs, then %gs to finish a backlog of %d\n", r.Seed, r.Transport, r.Seconds, r.RecoverySeconds, r.Backlog)
	fmt.Fprintf(&b, "faults  %s\n", strings.Join(faults, ", "))
	fmt.Fprintf(&b, "frames  %d seen (%d holding notes), %d dropped, %d repeated, %d delayed, %d reordered\n",
		f.Seen, f.Notes, f.Dropped, f.Repeated, f.Delayed, f.Reordered)
	fmt.Fprintf(&b, "work    %s\n", joinTotals(r.Totals))
	fmt.Fprintf(&b, "paths   %s\n", joinTotals(r.RarePaths))
	fmt.Fprintf(&b, "books   %s\n", strings.Join(harms, ", "))
	return b.String()
}
