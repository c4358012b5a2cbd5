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

	// SharedLockWait is how long a transaction that holds several handlers'
	// locks waits for another. It takes them in no order, so it gives way well
	// before PostgreSQL would find a deadlock, and perhaps end the other party.
	SharedLockWait = 200 * time.Millisecond
)

// ErrInterrupted marks an attempt that an outage, contention or a shutdown cut
// short. It says nothing about the message, and the transaction is lost.
var ErrInterrupted = errors.New("interrupted")

// ErrRegistered refuses a second handler for one name. It comes before any other
// refusal, so offering a nil handler is how amendstest asks whether there is one.
var ErrRegistered = errors.New("there is one already")

func interrupted(cause error) error { return fmt.Errorf("%w: %w", ErrInterrupted, cause) }

// A Runner runs a handler on one piece of work.
//
// A handler that does not return when its context ends is abandoned, and the error
// is then an [*Abandoned]. Its goroutine may go on writing to whatever it captured.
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
	if _, abandoned := errors.AsType[*Abandoned](overrun); abandoned || overrun != nil && err != nil {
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
	lent := newLentTx(raw, tx.Abort)
	overrun, err := r.watch(ctx, lent, func(ctx context.Context) error {
		defer lent.end()
		lent.limit = ctx.Done()
		return handle(ctx, lent)
	})
	if overrun != nil {
		return overrun
	}

	fault, outage := diagnose(ctx, tx, lent, err)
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
func diagnose(ctx context.Context, tx *pg.Tx, lent *lentTx, err error) (fault, outage error) {
	cancelled := lent.cancelled || lent.opaque && pg.Cancelled(err)
	switch {
	case !cancelled && (pg.Contended(err) || pg.Unavailable(err)):
		return nil, err
	case lent.failure == nil && !pg.Disconnected(err) && (err == nil || !lent.opaque):
		return err, nil
	}

	// The handler may have hidden a statement's error, or recovered from it;
	// and a network error may be another connection's. The transaction knows.
	broken := tx.Check(ctx)
	switch {
	case broken == nil:
		return err, nil
	case cancelled && err != nil:
		return errors.New(fmt.Sprint(err)), nil
	case cancelled:
		return fmt.Errorf("the handler cancelled a statement, which ends its transaction: %s", lent.failure.Error()), nil
	case pg.Transient(lent.failure):
		return nil, lent.failure
	case pg.Transient(broken):
		return nil, broken
	case err == nil:
		return fmt.Errorf("the handler ignored a failed statement: %w", lent.failure), nil
	}
	return err, nil
}
