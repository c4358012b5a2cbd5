package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/loop"
)

// A Kind is a sort of fault.
type Kind string

const (
	killProcess    Kind = "kill process"
	freezeProcess  Kind = "freeze process"
	restartRedis   Kind = "restart Redis"
	flushRedis     Kind = "flush Redis"
	crashPostgres  Kind = "crash PostgreSQL"
	freezeServer   Kind = "freeze server"
	cutConnections Kind = "cut connections"
)

// faultMix is shuffled and used up, again and again, so that even a short run has every kind.
var faultMix = []Kind{
	killProcess, killProcess, killProcess, freezeProcess, freezeProcess, cutConnections, cutConnections,
	restartRedis, flushRedis, crashPostgres, freezeServer,
}

const (
	faultInterval = 1500 * time.Millisecond
	longestOutage = 2 * time.Second
	// longestFreeze outlasts the programs' timeouts, so that others take over.
	longestFreeze = 15 * time.Second
)

// A fault is one way to break one target.
type fault struct {
	kind   Kind
	target string
	inject func() error
	repair func() error // nil if it is over at once
}

// A plannedFault is a fault with its time and duration in a run.
type plannedFault struct {
	fault
	at, lasts time.Duration
}

func (b plannedFault) String() string {
	text := fmt.Sprintf("%6.1fs  %-18s  %s", b.at.Seconds(), b.kind, b.target)
	if b.repair != nil {
		text += fmt.Sprintf(", for %.1fs", b.lasts.Seconds())
	}
	return text
}

// plan draws a run's faults. They depend on nothing but its arguments.
func plan(random *rand.Rand, faults []fault, interval, duration time.Duration) (planned []plannedFault) {
	gap := min(interval, duration/time.Duration(len(faultMix)+1))
	var remaining []Kind
	for slot := gap; slot+gap <= duration; slot += gap {
		if len(remaining) == 0 {
			remaining = slices.Clone(faultMix)
			random.Shuffle(len(remaining), func(i, j int) { remaining[i], remaining[j] = remaining[j], remaining[i] })
		}
		kind := remaining[0]
		remaining = remaining[1:]
		choices := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.kind != kind })
		if len(choices) == 0 {
			continue
		}
		b := plannedFault{fault: choices[random.IntN(len(choices))], at: slot + between(random, 0, gap)}
		longest := longestOutage
		if kind == freezeProcess || kind == freezeServer && random.IntN(4) == 0 {
			longest = longestFreeze
		}
		b.lasts = between(random, 0, min(longest, duration/8))
		planned = append(planned, b)
	}
	return planned
}

// injectAll injects each fault at its time, and returns once all are repaired. Faults overlap,
// except that those on one target wait for each other. When ctx ends, it repairs those
// in progress and begins no more.
func injectAll(ctx context.Context, planned []plannedFault, announce func(plannedFault)) error {
	byTarget := map[string][]plannedFault{}
	for _, b := range planned {
		byTarget[b.target] = append(byTarget[b.target], b)
	}
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for planned := range maps.Values(byTarget) {
		group.Go(func() error {
			for _, b := range planned {
				if !loop.Sleep(ctx, time.Until(start.Add(b.at))) {
					return nil
				}
				announce(b)
				if err := b.run(ctx); err != nil {
					return fmt.Errorf("%s (%s): %w", b.kind, b.target, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (b plannedFault) run(ctx context.Context) error {
	if err := b.inject(); err != nil || b.repair == nil {
		return err
	}
	loop.Sleep(ctx, b.lasts)
	return b.repair()
}
