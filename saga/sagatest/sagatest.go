// Package sagatest finds the mistakes in a saga's definition that only failures
// would show.
//
// [Explore] runs the real definition on the engine's own core, with a virtual
// clock and stand-ins for other services. It runs it again with each fault at
// each step, alone and in pairs, and checks an invariant after every run.
//
//	a local step   is rejected, fails once or for good, stalls past a timer, or
//	               is rolled back by a crash
//	a transition   does the same, but is never rejected
//	a call         is rejected, fails or loses its reply once or for good, crashes,
//	               times out and arrives late, or arrives again late
//	a command      is rejected, goes dead, or has itself or its verdict held past a timer
//	an event       comes twice, or is held past a timer
//
// A cancel can come at any of them. When faults have made the saga stuck, they
// are lifted and it is retried, as an operator would. It must then finish.
//
// Parallel branches first finish in the order in which they began. Each of up to
// [Config.Orders] other orders then runs with no fault, and with each single one.
// A saga that is in a loop ends the exploration at once.
//
// The options of a send, such as outbox.Key and outbox.Deadline, have no effect here.
package sagatest

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/internal/core"
)

// Config adjusts an exploration. The zero value needs no server.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// DB, if set, gives each run a transaction, which is rolled back at its end.
	// Steps, transitions, stand-ins and the invariant all get it, and what fails
	// or is rejected loses its writes. Without DB they get nil.
	DB *sql.DB
	// Faults is the most in one run. The default is 2.
	Faults int
	// Orders is the most other orders of branches to try. The default is 23, which is all
	// of them for four branches. With more branches they are a fixed random sample.
	Orders int
	// Middleware, if set, wraps the steps and transitions, as in an engine. They
	// and the stand-ins get the headers of the context that Explore is given.
	Middleware message.Middleware
}

// A Scenario is what one run does.
type Scenario[D any] struct {
	Saga saga.Definition[D]
	// Key and Data start the instance, unless the setup has published an event
	// that does.
	Key  string
	Data D
	// Invariant returns what is wrong with the world once the saga has finished
	// and every late request has arrived.
	Invariant func(ctx context.Context, tx message.Tx, end End[D]) error
}

// End is how a run ended.
type End[D any] struct {
	// Status is saga.Completed or saga.Compensated.
	Status saga.Status
	State  string
	Data   D
	// Faults is how many the run had.
	Faults int
}

// Explore runs a scenario under every combination of faults, and returns how many
// runs that took. If any broke the invariant, panicked or did not finish, the
// error tells the shortest such history.
//
// setup is called for each run. It must build a fresh world, and the same one.
func Explore[D any](ctx context.Context, config Config, setup func(*World) Scenario[D]) (runs int, err error) {
	var worst *run
	broken := 0
	for trials := []trial{{}}; len(trials) > 0; trials = trials[1:] {
		r, err := runPlan(ctx, config, trials[0], setup)
		if err != nil {
			return runs, fmt.Errorf("explore a saga: %w", err)
		}
		runs++
		if r.violation != nil {
			broken++
			if worst == nil || r.endless || len(r.lines) < len(worst.lines) {
				worst = r
			}
		}
		if r.endless {
			break
		}
		trials = append(trials, r.furtherTrials(config)...)
	}
	if worst == nil {
		return runs, nil
	}
	return runs, fmt.Errorf("saga %q breaks in %d of %d runs. The shortest:\n%s\n%w",
		worst.definition.Name, broken, runs, strings.Join(worst.lines, "\n"), worst.violation)
}

// A trial is the faults of one run, and the order in which its branches finish.
type trial struct {
	plan  []planned
	order []string
}

// furtherTrials returns the trials that differ from the run by one more fault, or by their order.
func (r *run) furtherTrials(config Config) (trials []trial) {
	if len(r.plan) < cmp.Or(config.Faults, 2) && (r.order == nil || len(r.plan) == 0) {
		for _, next := range r.untried {
			trials = append(trials, trial{append(slices.Clip(r.plan), next), r.order})
		}
	}
	if len(r.plan) == 0 && r.order == nil {
		for _, order := range otherOrders(r.branches, cmp.Or(max(config.Orders, 0), 23)) {
			trials = append(trials, trial{order: order})
		}
	}
	return trials
}

// runPlan makes one run. An error is a problem in the test itself, and not a finding about the saga.
func runPlan[D any](ctx context.Context, config Config, t trial, setup func(*World) Scenario[D]) (*run, error) {
	w, err := newWorld(ctx, config.DB)
	if err != nil {
		return nil, err
	}
	defer w.close()
	w.middleware = config.Middleware
	scenario := setup(w)
	if scenario.Saga == nil || scenario.Invariant == nil {
		return nil, errIncomplete
	}
	checked, err := saga.Check(scenario.Saga)
	if err != nil {
		return nil, err
	}
	r := &run{World: w, definition: core.Open(checked), plan: t.plan, order: t.order}
	if err := r.begin(scenario.Key, scenario.Data); err != nil {
		return nil, err
	}
	r.toEnd(ctx)
	if r.violation == nil {
		end := End[D]{Status: saga.Status(r.instance.Status), State: r.instance.State, Faults: len(t.plan)}
		r.violation = decode(r.instance.Data, &end.Data)
		if r.violation == nil {
			r.violation = scenario.Invariant(ctx, w.Tx(), end)
		}
	}
	return r, cmp.Or(w.testErr, ctx.Err())
}
