package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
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
	// only names the workloads that it takes part in. Nil is all that are open to it.
	only []string
}

// A workload is something to measure.
type workload struct {
	name, about string
	// rank places it in the report.
	rank int
	// size is the number of operations in a run.
	size int
	// long keeps it out of the usual run, and once limits it to one round.
	long, once bool
	// only names its contestants. Nil is all that will.
	only []string
	// compared are the figures that get a ratio. Nil is the rate.
	compared []metric
	// against names a workload. The ratios are then to the same contestant
	// there, and not to the best peer here.
	against string
	// goals is the least ratio that a contestant should reach.
	goals map[string]float64
}

// A field is the contestants that can do one kind of work, T.
type field[T any] struct{ entrants []entrant[T] }

type entrant[T any] struct {
	contestant
	open func(*trial) (T, error)
}

func (f *field[T]) enter(c contestant, open func(*trial) (T, error)) {
	f.entrants = append(f.entrants, entrant[T]{c, open})
}

// A heat is one contestant in one workload.
type heat struct {
	workload   workload
	contestant contestant
	run        func(context.Context, *trial) error
}

// programme has a function for each workload, which gives its heats once every
// contestant has entered.
var programme []func() []heat

// define adds a workload. run gets a contestant that is open on the trial's
// databases. It must call [trial.measure] once, and check the books.
func define[T any](f *field[T], w workload, run func(context.Context, *trial, T) error) {
	if w.compared == nil {
		w.compared = []metric{rate}
	}
	programme = append(programme, func() (heats []heat) {
		for _, e := range f.entrants {
			if !allows(w.only, e.name) || !allows(e.only, w.name) {
				continue
			}
			heats = append(heats, heat{w, e.contestant, func(ctx context.Context, t *trial) error {
				opened, err := e.open(t)
				if err != nil {
					return err
				}
				return run(ctx, t, opened)
			}})
		}
		return heats
	})
}

func allows(only []string, name string) bool { return only == nil || slices.Contains(only, name) }

// pick returns the heats of the named workloads and contestants, in the order
// of the report.
func pick(workloads, contestants []string, long bool) ([]heat, error) {
	var heats []heat
	for _, entry := range programme {
		heats = append(heats, entry()...)
	}
	for _, name := range workloads {
		if !slices.ContainsFunc(heats, func(h heat) bool { return h.workload.name == name }) {
			return nil, fmt.Errorf("no workload is called %q; --list names them", name)
		}
	}
	for _, name := range contestants {
		if !slices.ContainsFunc(heats, func(h heat) bool { return h.contestant.name == name }) {
			return nil, fmt.Errorf("no contestant is called %q; --list names them", name)
		}
	}
	heats = slices.DeleteFunc(heats, func(h heat) bool {
		return !allows(workloads, h.workload.name) || !allows(contestants, h.contestant.name) ||
			workloads == nil && h.workload.long && !long
	})
	if len(heats) == 0 {
		return nil, errors.New("none of those contestants is in those workloads; --list pairs them")
	}
	slices.SortStableFunc(heats, func(a, b heat) int {
		return cmp.Or(a.workload.rank-b.workload.rank, strings.Compare(a.workload.name, b.workload.name),
			cmp.Compare(a.contestant.role, b.contestant.role))
	})
	return heats, nil
}

func list(w io.Writer, heats []heat) {
	for i, h := range heats {
		if i == 0 || heats[i-1].workload.name != h.workload.name {
			fmt.Fprintf(w, "%s (%d operations): %s\n", h.workload.name, h.workload.size, h.workload.about)
		}
		fmt.Fprintf(w, "    %-16s %s\n", h.contestant.name, h.contestant.about)
	}
}
