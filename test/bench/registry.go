package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A role is the part that a contestant plays in the ratios.
type role int

const (
	ours     role = iota // Amends
	peer                 // what Amends is compared with
	baseline             // shown, and not compared with
	limit                // the work without messaging, which nothing of its shape can beat
)

// A contestant is one way to do a kind of work.
type contestant struct {
	name, about string
	role        role
}

// A goal has a value for each metric that it applies to.
type goal map[metric]float64

// A workload is something to measure.
type workload struct {
	name, about string
	// rank places it in the report.
	rank int
	// size is the number of operations in a run. sizes replaces it for some contestants.
	size  int
	sizes map[string]int
	// long keeps it out of the usual run, and once limits it to one round.
	long, once bool
	// contestants always take part, and extras only in a long run or when they are named.
	contestants, extras []string
	// retention, if set, says how long a contestant keeps its records in a run of that size.
	retention func(size int) time.Duration
	// compared are the figures that are shown and get a ratio. Nil is the rate.
	compared []metric
	// against names a workload. The ratios are then to the same contestant
	// there, and not to the best peer here.
	against string
	// goals are the least ratios that each contestant should reach.
	goals map[string]goal
	// bounds are the worst figures that Amends should have.
	bounds goal
}

// A registry holds the contestants that can do one kind of work, T.
type registry[T any] struct{ entries []entry[T] }

type entry[T any] struct {
	contestant
	open func(*trial) (T, error)
}

func (r *registry[T]) add(c contestant, open func(*trial) (T, error)) {
	r.entries = append(r.entries, entry[T]{c, open})
}

// A benchmark is one contestant in one workload.
type benchmark struct {
	workload   workload
	contestant contestant
	run        func(context.Context, *trial) error
}

func (b benchmark) size() int { return cmp.Or(b.workload.sizes[b.contestant.name], b.workload.size) }

// definitions has a function for each workload, which returns its benchmarks. They are
// called after init, when all contestants have been added.
var definitions []func() []benchmark

// define adds a workload. run gets a contestant that is open on the trial's
// databases. It must call [trial.measure] once, and audit the result.
func define[T any](r *registry[T], w workload, run func(context.Context, *trial, T) error) {
	if w.compared == nil {
		w.compared = []metric{rate}
	}
	definitions = append(definitions, func() (benchmarks []benchmark) {
		for _, name := range slices.Concat(w.contestants, w.extras) {
			i := slices.IndexFunc(r.entries, func(e entry[T]) bool { return e.name == name })
			if i < 0 {
				panic(fmt.Sprintf("workload %s names the unknown contestant %s", w.name, name))
			}
			benchmarks = append(benchmarks, benchmark{w, r.entries[i].contestant, func(ctx context.Context, t *trial) error {
				opened, err := r.entries[i].open(t)
				if err != nil {
					return err
				}
				return run(ctx, t, opened)
			}})
		}
		return benchmarks
	})
}

// pick returns the benchmarks of the named workloads and contestants, in the order
// of the report.
func pick(workloads, contestants []string, long bool) ([]benchmark, error) {
	var benchmarks []benchmark
	for _, definition := range definitions {
		benchmarks = append(benchmarks, definition()...)
	}
	for _, name := range workloads {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.workload.name == name }) {
			return nil, fmt.Errorf("no workload is called %q; --list names them", name)
		}
	}
	for _, name := range contestants {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.contestant.name == name }) {
			return nil, fmt.Errorf("no contestant is called %q; --list names them", name)
		}
	}
	wanted := func(named []string, name string, longOnly bool) bool {
		if named != nil {
			return slices.Contains(named, name)
		}
		return long || !longOnly
	}
	benchmarks = slices.DeleteFunc(benchmarks, func(b benchmark) bool {
		return !wanted(workloads, b.workload.name, b.workload.long) ||
			!wanted(contestants, b.contestant.name, slices.Contains(b.workload.extras, b.contestant.name))
	})
	if len(benchmarks) == 0 {
		return nil, errors.New("none of those contestants is in those workloads; --list pairs them")
	}
	slices.SortStableFunc(benchmarks, func(a, b benchmark) int {
		return cmp.Or(a.workload.rank-b.workload.rank, strings.Compare(a.workload.name, b.workload.name),
			cmp.Compare(a.contestant.role, b.contestant.role))
	})
	return benchmarks, nil
}

func list(w io.Writer, benchmarks []benchmark) {
	for i, b := range benchmarks {
		if i == 0 || benchmarks[i-1].workload.name != b.workload.name {
			fmt.Fprintf(w, "%s (%d operations): %s\n", b.workload.name, b.workload.size, b.workload.about)
		}
		fmt.Fprintf(w, "    %-18s %s\n", b.contestant.name, b.contestant.about)
	}
}
