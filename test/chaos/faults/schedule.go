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

// round is what is shuffled and dealt, again and again, so that even a short
// run meets every kind.
var round = []Kind{
	killProcess, killProcess, killProcess, freezeProcess, freezeProcess, cutConnections, cutConnections,
	restartRedis, flushRedis, crashPostgres, freezeServer,
}

const (
	usualGap      = 1500 * time.Millisecond
	longestOutage = 2 * time.Second
	// longestFreeze outlasts the programs' timeouts, so that others take over.
	longestFreeze = 15 * time.Second
)

// A fault is one way to break one target.
type fault struct {
	kind   Kind
	target string
	strike func() error
	mend   func() error // nil if it is over at once
}

// A blow is a fault at its place in a run.
type blow struct {
	fault
	at, lasts time.Duration
}

func (b blow) String() string {
	text := fmt.Sprintf("%6.1fs  %-18s  %s", b.at.Seconds(), b.kind, b.target)
	if b.mend != nil {
		text += fmt.Sprintf(", for %.1fs", b.lasts.Seconds())
	}
	return text
}

// plan draws a run's blows. They depend on nothing but its arguments.
func plan(random *rand.Rand, faults []fault, duration time.Duration) (blows []blow) {
	gap := min(usualGap, duration/time.Duration(len(round)+1))
	var deck []Kind
	for slot := gap; slot+gap <= duration; slot += gap {
		if len(deck) == 0 {
			deck = slices.Clone(round)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		kind := deck[0]
		deck = deck[1:]
		choices := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.kind != kind })
		if len(choices) == 0 {
			continue
		}
		b := blow{fault: choices[random.IntN(len(choices))], at: slot + between(random, 0, gap)}
		longest := longestOutage
		if kind == freezeProcess || kind == freezeServer && random.IntN(4) == 0 {
			longest = longestFreeze
		}
		b.lasts = between(random, 0, min(longest, duration/8))
		blows = append(blows, b)
	}
	return blows
}

// deal strikes each blow at its time, and returns with all of them mended.
// Blows overlap, but those at one target wait for each other.
func deal(ctx context.Context, blows []blow, announce func(blow)) error {
	byTarget := map[string][]blow{}
	for _, b := range blows {
		byTarget[b.target] = append(byTarget[b.target], b)
	}
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for blows := range maps.Values(byTarget) {
		group.Go(func() error {
			for _, b := range blows {
				if !loop.Sleep(ctx, time.Until(start.Add(b.at))) {
					return ctx.Err()
				}
				announce(b)
				if err := b.land(ctx); err != nil {
					return fmt.Errorf("%s (%s): %w", b.kind, b.target, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (b blow) land(ctx context.Context) error {
	if err := b.strike(); err != nil || b.mend == nil {
		return err
	}
	loop.Sleep(ctx, b.lasts)
	return b.mend()
}
