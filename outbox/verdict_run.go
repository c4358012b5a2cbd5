package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// maxSettleWait caps the backoff of a failing verdict handler.
	maxSettleWait = time.Minute
	// A handler that kills its process waits this many times as long, since each
	// try interrupts all of the process's other work.
	crashWaitFactor = 15
	// lockedDelay is the wait of a verdict whose handler gave up on a lock.
	lockedDelay = 250 * time.Millisecond
)

// A verdictRun is one try at settling a stored verdict.
type verdictRun struct {
	out     *Outbox
	handler *handler
	verdict outboxsql.DueVerdict
}

// run settles the verdict, or postpones it if its handler fails. It reports false
// if it did neither, as when another process has the verdict. The handler does not
// start once ctx has ended, and runs under work.
func (r verdictRun) run(ctx, work context.Context) (handled bool, err error) {
	var locked bool
	var failure error
	err = r.protect(ctx, func() { locked, failure = r.settle(ctx, work) })
	switch {
	case errors.Is(err, attempt.ErrGone):
		return false, nil
	case errors.Is(err, attempt.ErrKillsProcess):
		return true, r.fail(work, err, crashWaitFactor*r.backoff())
	case err != nil:
		return false, err
	case failure == nil || !locked || work.Err() != nil:
		return locked, failure
	case attempt.Postponement(failure) > 0:
		return true, r.delay(work, attempt.Postponement(failure))
	case r.handler.lockTimeout > 0 && pg.Contended(failure):
		return true, r.delay(work, lockedDelay)
	}
	return true, r.fail(work, failure, r.backoff())
}

// protect calls settle, under an [attempt.Guard] if the verdict may have killed an earlier
// process.
func (r verdictRun) protect(ctx context.Context, settle func()) error {
	if r.verdict.MayHaveRun {
		return attempt.Guard{DB: r.out.db, Log: r.out.log}.Run(ctx, attempt.Work{
			Name: r.name(),
			// The count of failures would not do, because an operator's retry resets it.
			Try: int(r.verdict.DueTime.UnixMilli()),
			Lock: func(ctx context.Context, tx *pg.Tx) (bool, error) {
				row, err := outboxsql.LockUnsettled(ctx, tx, r.verdict)
				return row != nil, err
			},
			Run: settle,
		})
	}
	leave, err := attempt.Share(ctx)
	if err != nil {
		return err
	}
	defer leave()
	settle()
	return nil
}

// settle moves the row to the history and runs its handler, in one transaction. The row's lock
// decides which process does so, and the move ensures that it happens once.
func (r verdictRun) settle(ctx, work context.Context) (locked bool, err error) {
	err = r.out.db.InTx(work, func(tx *pg.Tx) error {
		tx.AllowIdle(r.handler.timeout)
		if r.handler.lockTimeout > 0 {
			tx.LimitLockWait(r.handler.lockTimeout)
		}
		row, err := outboxsql.LockUnsettled(work, tx, r.verdict)
		// A shutdown may have begun during the wait for a connection.
		if row == nil || ctx.Err() != nil {
			return err
		}
		locked = true
		if err := outboxsql.Settle(work, tx, row.Consumer, []uuid.UUID{row.ID}, nil); err != nil {
			return err
		}
		return r.handle(work, tx, row)
	})
	r.out.waiters.Changed(messageKey{r.verdict.Consumer, r.verdict.ID})
	return locked, err
}

func (r verdictRun) handle(ctx context.Context, tx *pg.Tx, row *outboxsql.Unsettled) error {
	ctx, end := r.out.telemetry.Settle(ctx, row)
	runner := attempt.Runner{DB: r.out.db, Log: r.out.log, Timeout: r.handler.timeout, Work: r.name()}
	err := runner.Run(row.Headers.Context(message.WithCorrelationID(ctx, row.CorrelationID)), tx, func(ctx context.Context, tx message.Tx) error {
		// A saga's verdict is only stored here. The middleware wraps the step that follows.
		if r.verdict.Handler.Name == listenerPrefix+sagasql.SagaListener {
			return r.handler.handle(ctx, tx, row)
		}
		_, err := attempt.Through(ctx, r.out.middleware, tx, message.Work{Kind: message.VerdictHandler, Name: row.Type},
			func(ctx context.Context) (message.None, error) { return nil, r.handler.handle(ctx, tx, row) })
		return err
	})
	end(err)
	return err
}

// fail records why the verdict was not settled, and makes it wait. It does so after an outage
// or contention too: a verdict never goes dead, and one that always meets contention must not
// stay first in the queue.
func (r verdictRun) fail(ctx context.Context, cause error, wait time.Duration) error {
	v := r.verdict
	failure := outboxsql.Failure{Error: wire.Clean(fmt.Sprint(cause)), Wait: wait}
	err := r.out.db.InTx(ctx, func(tx *pg.Tx) error {
		return outboxsql.Fail(ctx, tx, v.Consumer, map[uuid.UUID]outboxsql.Failure{v.ID: failure})
	})
	if err == nil {
		r.out.repeats.Warn("a verdict's handler failed; retrying with backoff", "consumer", v.Consumer, "type", v.Type,
			"message", v.ID, "verdict", v.Handler.Verdict, "correlation_id", v.CorrelationID, "error", failure.Error)
	}
	return err
}

// delay makes the verdict wait, and counts no failure.
func (r verdictRun) delay(ctx context.Context, d time.Duration) error {
	return r.out.db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.DelayVerdict(ctx, tx, r.verdict, d) })
}

func (r verdictRun) backoff() time.Duration {
	first := min(max(r.verdict.RetryAfter, time.Millisecond), maxRetryWait)
	return loop.Backoff(first, maxSettleWait, r.verdict.Failures+1)
}

// name identifies the verdict in its run mark and in the log.
func (r verdictRun) name() string {
	return "verdict of " + r.verdict.Consumer + " on message " + r.verdict.ID.String() + " of type " + r.verdict.Type
}
