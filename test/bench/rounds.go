package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
)

// runRounds runs every benchmark once in each round, so that a change in the machine's
// speed falls on all contestants alike. Every other round goes backwards.
func runRounds(ctx context.Context, o *options) (_ *report, err error) {
	a, err := startServers(true)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, a.close()) }()
	machine, err := a.describe(ctx)
	if err != nil {
		return nil, err
	}

	order := schedule(o.benchmarks, o.Rounds)
	runs := make([][]run, len(o.benchmarks))
	progress := progress{total: len(order), start: time.Now(), live: term.IsTerminal(int(os.Stderr.Fd()))}
	for _, i := range order {
		b := o.benchmarks[i]
		label := b.workload.name + ", " + b.contestant.name
		t := &trial{serverSet: a, size: cmp.Or(o.Size, b.size()), bin: o.Bin, statements: o.Statements}
		if o.Profile != "" {
			t.profile = fmt.Sprintf("%s/%s.%s.%d.pprof", o.Profile, b.workload.name, b.contestant.name, len(runs[i])+1)
		}
		finish := progress.begin(label)
		err := t.execute(ctx, b)
		finish(t.result, err)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
		fmt.Fprint(os.Stderr, t.notes.String())
		runs[i] = append(runs[i], t.result)
	}
	return summarise(machine, o.benchmarks, runs), nil
}

// schedule returns the benchmarks' indexes, in the order of their runs.
func schedule(benchmarks []benchmark, rounds int) (order []int) {
	for round := range rounds {
		start := len(order)
		for i, b := range benchmarks {
			if round == 0 || !b.workload.once {
				order = append(order, i)
			}
		}
		if round%2 == 1 {
			slices.Reverse(order[start:])
		}
	}
	return order
}

// progress prints a line for each run, and on a terminal a bar while it goes on.
type progress struct {
	done, total int
	start       time.Time
	live        bool
}

func (p *progress) begin(label string) (finish func(run, error)) {
	const width, wipe = 20, "\r\x1b[K"
	stop := func() {}
	if p.live {
		filled := width * p.done / p.total
		bar := strings.Repeat("#", filled) + strings.Repeat(".", width-filled)
		stop = every(time.Second, func() {
			fmt.Fprintf(os.Stderr, wipe+"[%s] %s  %s", bar, time.Since(p.start).Round(time.Second), label)
		})
	}
	return func(r run, err error) {
		if stop(); p.live {
			fmt.Fprint(os.Stderr, wipe)
		}
		if p.done++; err == nil {
			fmt.Fprintf(os.Stderr, "%3d/%d  %-30s %8s/s  %7s µs of CPU each; audit passed\n",
				p.done, p.total, label, number(r.Figures[rate]), number(r.Figures[cpu]))
		}
	}
}

// every calls f now and then at intervals, until stop returns.
func every(interval time.Duration, f func()) (stop func()) {
	quit, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for {
			f()
			select {
			case <-quit:
				return
			case <-tick.C:
			}
		}
	}()
	return func() {
		close(quit)
		<-gone
	}
}
