package saga

import (
	"context"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/saga/internal/core"
)

// lastWord is how long a call's result may take to store after a shutdown.
const lastWord = 2 * time.Second

// call makes the call that a committed move has leased, and stores its result.
// The instance's turn is the fence: once another process has taken over, the
// result is refused.
func (d *dispatcher) call(ctx context.Context, m *move) {
	leased := *m.row
	leased.Turn = store.NextTurn(leased.Turn)
	result := d.runLeased(ctx, m, &leased)
	<-m.definition.slots

	// The result is only in memory, so it is worth waiting out an outage for.
	for {
		live := ctx.Err() == nil
		err := d.storeResult(ctx, m, &leased, result)
		if err == nil || !live {
			return
		}
		if !store.Transient(err) && ctx.Err() == nil {
			d.repeats.Warn("cannot store a call's result; retrying", append(m.logArgs(), "error", err)...)
		}
		loop.Sleep(ctx, loop.Pause)
	}
}

func (d *dispatcher) storeResult(ctx context.Context, m *move, leased *store.Saga, result *core.Result) error {
	if ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWord)
		defer cancel()
		ctx = last
	}
	r := &round{dispatcher: d, returned: result}
	err := r.playAgain(ctx, leased)
	if err == nil && len(r.rows) == 0 {
		d.log.WarnContext(m.correlate(ctx), "a call's result is dropped, as the saga has moved on without it",
			append(m.logArgs(), "subject", m.call.Task.Name)...)
	}
	return err
}

// runLeased runs a call and renews its lease meanwhile. It ends the call's
// context if the lease is lost.
func (d *dispatcher) runLeased(ctx context.Context, m *move, leased *store.Saga) *core.Result {
	var renewer sync.WaitGroup
	defer renewer.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewer.Go(func() {
		for loop.Sleep(ctx, d.config.Lease/3) {
			held, err := store.Get(ctx, d.db, func(tx *store.Tx) (bool, error) {
				return tx.RenewLease(ctx, leased.ID, leased.Turn, d.config.Lease)
			})
			if err == nil && !held {
				stop()
			}
		}
	})

	var output core.Output
	traced, end := m.definition.telemetry.Step(ctx, m.row, m.call.Task.Name)
	err := d.runner(m.call, m.logger(d.log)).Call(m.correlate(traced), func(ctx context.Context) (err error) {
		output, err = m.call.Run(ctx, m.env(m.call, d.source, nil))
		return err
	})
	end(err)
	return m.call.Result(output, err)
}
