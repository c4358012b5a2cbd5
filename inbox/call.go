package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
)

// leaseMargin is how long past its timeout a call keeps other replicas off.
const leaseMargin = 2 * time.Second

// runCall gives a verdict to a message whose work is outside the database. The
// start is committed before the call, so that no revoke can reject it meanwhile.
func (l *lane) runCall(ctx context.Context, f *wire.Frame) result {
	r, lease := l.beginCall(ctx, f)
	if r.err != nil || lease.IsZero() {
		return r
	}

	var o wire.Outcome
	fault := l.runner(l.handler).Call(ctx, func(ctx context.Context) (err error) {
		defer l.observer.Ran(time.Now())
		o, err = l.handler.call(ctx, f)
		return err
	})
	if fault != nil {
		o = refusal(fault)
	}
	interrupted := errors.Is(fault, attempt.ErrInterrupted)

	// The verdict is only in memory, so it is worth waiting out an outage for.
	// After a shutdown there is one last try, which frees the lease.
	for {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseMargin)
		ended, err := store.Get(last, l.db, func(tx *store.Tx) (bool, error) { return tx.EndCall(last, l.inlet(f), f.ID, lease, o) })
		slow := last.Err() != nil
		cancel()
		switch {
		case err == nil && ended && !interrupted:
			return result{outcomes: map[uuid.UUID]wire.Outcome{f.ID: o}}
		case err == nil:
			// Going again finds out what the inbox says now.
			return result{}
		case !slow && !store.Transient(err) || !loop.Sleep(ctx, loop.Pause):
			return result{err: err}
		}
	}
}

// beginCall records the start of a call, and returns its lease. Where there is
// to be no call, the lease is zero and the result says why.
func (l *lane) beginCall(ctx context.Context, f *wire.Frame) (r result, lease time.Time) {
	inlet := l.inlet(f)
	err := l.db.InTx(ctx, func(tx *store.Tx) error {
		admitted, err := admit(ctx, tx, inlet, []*wire.Frame{f}, "")
		r.outcomes, r.known = admitted.outcomes, admitted.known
		if err != nil || len(admitted.fresh) == 0 && len(admitted.begun) == 0 {
			return err
		}
		// A message that no call can begin for stays free to be revoked.
		fault := l.runner(l.handler).Call(ctx, func(context.Context) error { return l.handler.decodes(f) })
		if fault != nil && len(admitted.fresh) > 0 {
			r.outcomes[f.ID] = refusal(fault)
			return tx.Forget(ctx, inlet, []uuid.UUID{f.ID})
		}
		r.begun = map[uuid.UUID]bool{f.ID: true}
		lease, err = tx.Lease(ctx, inlet, f.ID, l.handler.timeout+leaseMargin)
		return err
	})
	if err != nil {
		return result{err: err}, time.Time{}
	}
	return r, lease
}
