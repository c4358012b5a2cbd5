package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	// leaseMargin is how long past its timeout a call's first lease lasts.
	// It outlasts the ping that tells a timeout from an outage.
	leaseMargin = 4 * time.Second
	// endTimeout limits each try at storing a call's verdict.
	endTimeout = 2 * time.Second
	// An abandoned handler has its lease renewed this often, and for this long.
	renewInterval = 500 * time.Millisecond
	renewedLease  = 10 * time.Second
)

// runCall gives a verdict to a message whose work is outside the database. The
// start is committed before the call, so that no revoke can reject it meanwhile.
func (l *lane) runCall(ctx context.Context, f *wire.Frame) result {
	r, call := l.beginCall(ctx, f)
	if call == nil {
		return r
	}

	applied := new(wire.Outcome)
	fault := l.runner(f).Call(ctx, func(ctx context.Context) (err error) {
		defer l.observer.Ran(time.Now())
		*applied, err = l.handler.call(ctx, f)
		return err
	})
	interrupted := errors.Is(fault, attempt.ErrInterrupted)
	if abandoned, ok := errors.AsType[*attempt.AbandonedError](fault); ok {
		l.running.Go(func() { l.awaitAbandoned(ctx, f, *call, abandoned, applied) })
		if interrupted {
			return r
		}
		return result{outcomes: map[uuid.UUID]wire.Outcome{f.ID: errorOutcome(fault)}}
	}

	o := *applied
	if fault != nil {
		o = errorOutcome(fault)
	}
	// With no outcome the message is tried again, and gets whatever the inbox holds by then.
	stored, err := l.endCall(ctx, *call, o)
	if !stored || interrupted {
		return result{err: err}
	}
	if f.Revoked && o.RetryAfter > 0 && !call.NoEarlierEffect {
		// Nothing can reject the message, so only a count of failures ends its waiting.
		o = wire.Outcome{Error: "the message is revoked and an earlier run may have had an effect, but the handler gives no verdict: " + o.Error}
	}
	return result{outcomes: map[uuid.UUID]wire.Outcome{f.ID: o}}
}

// beginCall records the start of a call, and returns its lease. Where there is
// to be no call, the lease is nil and the result says why.
func (l *lane) beginCall(ctx context.Context, f *wire.Frame) (r result, call *inboxsql.Call) {
	source := l.receiver.sourceKey(f)
	err := l.inbox.db.InTx(ctx, func(tx *pg.Tx) error {
		admitted, err := admit(ctx, tx, source, []*wire.Frame{f}, "")
		r.outcomes, r.known = admitted.outcomes, admitted.known
		if err != nil || len(admitted.fresh) == 0 && len(admitted.begun) == 0 {
			return err
		}
		// If the payload does not decode, no call begins, so the message can still be revoked.
		fault := l.runner(f).Call(ctx, func(context.Context) error { return l.handler.checkPayload(f) })
		if err := l.receiver.stopping.Err(); err != nil {
			return err
		}
		if fault != nil && len(admitted.fresh) > 0 {
			r.outcomes[f.ID] = errorOutcome(fault)
			return inboxsql.DeleteRows(ctx, tx, source, []uuid.UUID{f.ID})
		}
		r.begun = map[uuid.UUID]bool{f.ID: true}
		call, err = l.lease(ctx, tx, f, len(admitted.fresh) > 0, r.outcomes)
		return err
	})
	if err != nil {
		return notStarted(f, err), nil
	}
	return r, call
}

// lease leases a message's row for a call. If the row is leased already it returns
// nil, and adds to outcomes whatever the sender should be told.
func (l *lane) lease(ctx context.Context, tx *pg.Tx, f *wire.Frame, fresh bool, outcomes map[uuid.UUID]wire.Outcome) (*inboxsql.Call, error) {
	source := l.receiver.sourceKey(f)
	earlier := inboxsql.Postponed{NoEffect: true}
	var err error
	if !fresh {
		if earlier, err = inboxsql.LockPostponed(ctx, tx, source, f.ID); err != nil {
			return nil, err
		}
	}
	if earlier.Left > 0 {
		outcomes[f.ID] = postponed(earlier.Left)
		return nil, nil
	}
	call, err := inboxsql.LeaseCall(ctx, tx, source, f.ID, l.handler.timeout, leaseMargin)
	if err != nil {
		return nil, err
	}
	if call != nil {
		call.NoEarlierEffect = earlier.NoEffect
		return call, l.takeTurn(ctx, tx, f)
	}
	state, err := inboxsql.ReadCallState(ctx, tx, source, f.ID)
	// Only a renewal shows that the handler is still running, and not that its process died.
	if state.Leased && !state.Postponed && state.Overrun >= renewedLease {
		outcomes[f.ID] = errorOutcome(fmt.Errorf("an earlier attempt timed out after %s, and its handler has not returned", l.handler.timeout))
	}
	return nil, err
}

// awaitAbandoned keeps the lease of a call whose handler is still running, so that
// no second attempt runs beside it. If the handler then succeeds, that is the verdict.
func (l *lane) awaitAbandoned(ctx context.Context, f *wire.Frame, call inboxsql.Call, abandoned *attempt.AbandonedError, applied *wire.Outcome) {
	for ctx.Err() == nil {
		err := l.inbox.db.InTx(ctx, func(tx *pg.Tx) error { return inboxsql.RenewCall(ctx, tx, call, renewedLease) })
		if err != nil && ctx.Err() == nil && !pg.Transient(err) {
			l.inbox.repeats.Warn("cannot renew a call's lease", "message", f.ID, "error", err)
		}
		waiting, cancel := context.WithTimeout(ctx, renewInterval)
		returned, fault := abandoned.Wait(waiting)
		cancel()
		if !returned {
			continue
		}

		o := *applied
		if fault != nil {
			o = errorOutcome(fault)
		}
		// The failure was reported at the timeout.
		if stored, _ := l.endCall(ctx, call, o); stored && o.Verdict != "" {
			l.receiver.reply(ctx, []wire.Reply{{Header: f.Header, Outcome: o}})
		}
		return
	}
}

// endCall stores a call's verdict, or its wait, or else frees its lease. It reports false
// if another process has taken the call over.
//
// The verdict is only in memory, so it is worth waiting out an outage for. After
// a shutdown there is one last try.
func (l *lane) endCall(ctx context.Context, call inboxsql.Call, o wire.Outcome) (bool, error) {
	for {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
		stored, err := pg.Get(last, l.inbox.db, func(tx *pg.Tx) (bool, error) {
			if o.RetryAfter > 0 {
				return inboxsql.PostponeCall(last, tx, call, o.RetryAfter)
			}
			return inboxsql.EndCall(last, tx, call, o)
		})
		slow := last.Err() != nil
		cancel()
		switch {
		case err == nil && !stored:
			l.inbox.log.WarnContext(ctx, "a call's late result is not stored, as another attempt has taken over",
				"message", call.ID, "verdict", o.Verdict, "result", wire.Clean(string(o.Result)), "reason", o.Reason, "error", o.Error)
			return false, nil
		case err == nil:
			return true, nil
		case !slow && !pg.Transient(err) || !loop.Sleep(ctx, loop.Pause):
			return false, err
		}
	}
}
