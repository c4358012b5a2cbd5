package saga

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/saga/internal/core"
)

const (
	// storeTimeout is how long a call's result may take to store after a shutdown.
	storeTimeout = 2 * time.Second
	// minOverdueInterval is the least time between the failures that are counted for
	// a call which has not returned.
	minOverdueInterval = time.Second
)

// A call is one run of a [Call], under the lease that a committed move has taken. The result
// is stored only if the instance's turn counter is unchanged, so it is dropped once another
// process has taken over.
type call struct {
	*dispatcher
	move   *move
	runner attempt.Runner
	job    *core.Job
	lease  *lease
	// release lets this process's workers claim the instance again.
	release func()
	// output may be read only once the function is known to have succeeded.
	output core.Output
}

func (d *dispatcher) newCall(m *move, job *core.Job, l *lease) *call {
	return &call{dispatcher: d, move: m, job: job, lease: l, runner: d.runner(m, job), release: d.claimer.hold(m.row.ID)}
}

// startCalls makes, in the background, the calls that m has leased. It does nothing if m is nil
// or has none.
func (d *dispatcher) startCalls(ctx context.Context, m *move) {
	if m != nil && len(m.calls) > 0 {
		d.startCallsUnder(ctx, m, d.beginLease(ctx, m))
	}
}

// beginLease returns the lease that a committed move has taken.
func (d *dispatcher) beginLease(ctx context.Context, m *move) *lease {
	l := &lease{changed: loop.NewSignal()}
	l.follow(m)
	if m.definition.FansOut() {
		d.group.Go(func() { d.advanceOtherBranches(ctx, l, m.row.Name) })
	}
	return l
}

// continueLease takes in the move of a round under l, and makes the calls that it has
// leased. m is nil if the instance had moved on. The caller holds l.mu.
func (d *dispatcher) continueLease(ctx context.Context, l *lease, m *move) {
	l.follow(m)
	if m != nil {
		d.startCallsUnder(ctx, m, l)
	}
}

func (d *dispatcher) startCallsUnder(ctx context.Context, m *move, l *lease) {
	for _, job := range m.calls {
		c := d.newCall(m, job, l)
		d.group.Go(func() { c.finish(ctx, c.run(ctx, attempt.Share)) })
	}
}

// callGuarded makes a move's call inside an [attempt.Guard]. It returns when the function has
// returned or has been abandoned.
func (d *dispatcher) callGuarded(ctx context.Context, m *move) {
	c := d.newCall(m, m.calls[0], d.beginLease(ctx, m))
	err := c.run(ctx, func(context.Context) (func(), error) { return func() {}, nil })
	d.group.Go(func() { c.finish(ctx, err) })
}

// run runs the call's function once enter allows, and then frees its slot.
func (c *call) run(ctx context.Context, enter func(context.Context) (leave func(), err error)) error {
	m := c.move
	defer func() { <-m.definition.slots }()
	ctx, stop := c.renewLease(ctx)
	defer stop()
	leave, err := enter(c.accepting)
	if err != nil {
		return err
	}
	defer leave()

	env := m.env(c.job)
	env.Source = *c.source.Load()
	traced, end := m.definition.telemetry.Step(ctx, m.row, c.job.Task.Name)
	err = c.runner.Call(m.correlate(traced), func(ctx context.Context) (err error) {
		c.output, err = env.Run(ctx, c.engine.config.Middleware)
		return err
	})
	end(err)
	return err
}

// renewLease renews the lease until stop is called. The context that it returns
// ends if the lease is lost.
func (c *call) renewLease(ctx context.Context) (leased context.Context, stop func()) {
	var renewer sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	renewer.Go(func() {
		for loop.Sleep(ctx, c.engine.config.Lease/3) {
			held, err := c.lease.renew(ctx, c.engine, c.job.Task.Name)
			if err == nil && !held {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		renewer.Wait()
	}
}

// finish stores the result of a run that ended with err.
func (c *call) finish(ctx context.Context, err error) {
	defer c.engine.expected.Wake()
	defer c.release()
	leased := true
	if abandoned, ok := errors.AsType[*attempt.AbandonedError](err); ok {
		leased, err = c.awaitReturn(ctx, abandoned)
	}
	var output core.Output
	if err == nil {
		output = c.output
	}
	if leased {
		stored, storeErr := c.store(ctx, c.job.Result(output, err))
		if stored != nil || storeErr != nil {
			return
		}
	}
	c.runner.Log.WarnContext(c.move.correlate(ctx), "a call's result is dropped, as the saga has moved on without it",
		"succeeded", err == nil, "error", err)
}

// awaitReturn waits for a function that has outlived its context, and reports
// whether the call still has the lease. Keeping the lease stops a second run from
// starting beside the first. A failure is counted for each timeout that passes.
func (c *call) awaitReturn(ctx context.Context, abandoned *attempt.AbandonedError) (leased bool, err error) {
	overdue := &core.Result{
		Job: c.job, Outcome: core.Overdue,
		Error: fmt.Sprintf("the call timed out after %s, and has not returned", c.runner.Timeout),
	}
	for ctx.Err() == nil {
		stored, err := c.store(ctx, overdue)
		if err != nil {
			break
		}
		if stored == nil || !c.lease.holds(c.job.Task.Name) {
			c.release()
			_, err = abandoned.Wait(ctx)
			return false, err
		}

		renewed, stop := c.renewLease(ctx)
		limited, cancel := context.WithTimeout(renewed, max(c.runner.Timeout, minOverdueInterval))
		returned, err := abandoned.Wait(limited)
		cancel()
		stop()
		if returned && err == nil {
			return true, nil
		}
		if returned {
			// The timeout has been counted already.
			return true, fmt.Errorf("%w: the call failed after its timeout", attempt.ErrInterrupted)
		}
	}
	return true, fmt.Errorf("%w: the engine stopped before the call returned", attempt.ErrInterrupted)
}

// store records a result, and returns the move, which is nil if the instance has
// moved on. The result is only in memory, so it waits out an outage until ctx ends.
func (c *call) store(ctx context.Context, result *core.Result) (*move, error) {
	for {
		live := ctx.Err() == nil
		stored, err := c.storeOnce(ctx, result)
		if err == nil || !live {
			return stored, err
		}
		if !pg.Transient(err) && ctx.Err() == nil {
			c.engine.repeats.Warn("cannot store a call's result; retrying", append(c.move.logArgs(), "error", err)...)
		}
		loop.Sleep(ctx, loop.Pause)
	}
}

func (c *call) storeOnce(ctx context.Context, result *core.Result) (*move, error) {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	if !c.lease.calling[c.job.Task.Name] {
		return nil, nil
	}
	limited := ctx
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
	}
	// The round runs no job, so that no user's code puts the result at risk.
	r := &round{dispatcher: c.dispatcher, returned: result}
	if err := r.executeAt(limited, &c.lease.row); err != nil {
		return nil, err
	}
	c.continueLease(ctx, c.lease, r.move)
	return r.move, nil
}
