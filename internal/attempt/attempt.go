// Package attempt runs a user's handler, and tells the handler's own fault from
// the faults around it. Only the first kind may count towards a dead message.
package attempt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

const (
	// DefaultTimeout limits a handler that sets no limit of its own.
	DefaultTimeout = 30 * time.Second

	// SharedLockWait limits the lock waits of a transaction that takes several locks in no fixed
	// order. It is well below PostgreSQL's deadlock timeout, so this transaction gives up before
	// PostgreSQL could cancel the other one.
	SharedLockWait = 200 * time.Millisecond
)

// ErrInterrupted reports an attempt that an outage, contention or a shutdown cut short. It is
// not the message's fault, and the transaction is lost.
var ErrInterrupted = errors.New("interrupted")

// ErrRegistered is the error for a second handler of one name. It is checked first, so
// amendstest can register a nil handler to find out whether one exists.
var ErrRegistered = errors.New("there is one already")

func interrupted(cause error) error { return fmt.Errorf("%w: %w", ErrInterrupted, cause) }

// A Runner runs a handler on one piece of work.
//
// A handler that does not return when its context ends is abandoned, and the error
// is then an [*AbandonedError]. Its goroutine may go on writing to whatever it captured.
// So the caller may read those variables only after a nil error.
type Runner struct {
	DB      *pg.DB
	Log     *slog.Logger
	Timeout time.Duration
	// Work names the message, verdict or saga instance, for the log and Evidence.
	Work string
	// Several means that the run is for several pieces of work, so Evidence can blame none.
	Several  bool
	Evidence *Evidence
}

// Call runs a handler that has no transaction. It returns ErrInterrupted, or
// else the handler's error, panic or timeout. Success counts however late it is.
func (r Runner) Call(ctx context.Context, handle func(context.Context) error) error {
	overrun, err := r.watch(ctx, nil, handle)
	if _, abandoned := errors.AsType[*AbandonedError](overrun); abandoned || overrun != nil && err != nil {
		return overrun
	}
	return err
}

// Run is Call for a handler that works in tx, where late success is a timeout
// too. If it returns nil, no statement that it could see has failed tx. If it
// abandons the handler, it ends tx.
func (r Runner) Run(ctx context.Context, tx *pg.Tx, handle func(context.Context, message.Tx) error) error {
	start := time.Now()
	raw, err := tx.LendToHandler(ctx)
	if err != nil {
		return interrupted(err)
	}
	wrapped := newHandlerTx(raw, tx.Abort)
	overrun, err := r.watch(ctx, wrapped, func(ctx context.Context) error {
		defer wrapped.end()
		wrapped.limit = ctx.Done()
		return handle(ctx, wrapped)
	})
	if overrun != nil {
		return overrun
	}

	fault, outage := diagnose(ctx, tx, wrapped, err)
	switch {
	case outage == nil && fault == nil:
		r.Evidence.succeeded(r.Work, start)
		return nil
	case outage == nil:
		return fault
	case ctx.Err() == nil && !r.Several && !pg.Contended(outage) && r.Evidence.blames(r.Work, start):
		// The error is flattened, so that no caller takes it for an outage.
		return errors.New(outage.Error())
	}
	return interrupted(outage)
}

// diagnose explains a run that returned err in time. It returns the handler's
// fault, or an error that looks like an outage or contention, or neither.
func diagnose(ctx context.Context, tx *pg.Tx, wrapped *handlerTx, err error) (fault, outage error) {
	cancelled := wrapped.cancelled || wrapped.hasStmt && pg.Cancelled(err)
	switch {
	case !cancelled && (pg.Contended(err) || pg.Unavailable(err)):
		return nil, err
	case wrapped.failure == nil && !pg.Disconnected(err) && (err == nil || !wrapped.hasStmt):
		return err, nil
	}

	// The handler may have hidden a statement's error, or recovered from it;
	// and a network error may be another connection's. So test the transaction itself.
	broken := tx.Check(ctx)
	switch {
	case broken == nil:
		return err, nil
	case cancelled && err != nil:
		return errors.New(fmt.Sprint(err)), nil
	case cancelled:
		return fmt.Errorf("the handler cancelled a statement, which ends its transaction: %s", wrapped.failure.Error()), nil
	case pg.Transient(wrapped.failure):
		return nil, wrapped.failure
	case pg.Transient(broken):
		return nil, broken
	case err == nil:
		return fmt.Errorf("the handler ignored a failed statement: %w", wrapped.failure), nil
	}
	return err, nil
}
