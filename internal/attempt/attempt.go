// Package attempt runs a user's handler, and tells the handler's own fault from
// the faults around it. Only the first kind may count towards a dead message.
package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/message"
)

const (
	// DefaultTimeout limits a handler that sets no limit of its own.
	DefaultTimeout = 30 * time.Second

	// SharedLockWait is how long a transaction that holds several handlers'
	// locks waits for another. It takes them in no order, so it gives way well
	// before PostgreSQL would find a deadlock, and perhaps end the other party.
	SharedLockWait = 200 * time.Millisecond

	// pingPatience is how long a database that is up may take over a ping.
	pingPatience = 2 * time.Second
)

// ErrInterrupted marks an attempt that an outage, contention or a shutdown cut
// short. It says nothing about the message, and the transaction is lost.
var ErrInterrupted = errors.New("interrupted")

// ErrRegistered refuses a second handler for one name. It comes before any other
// refusal, so offering a nil handler is how amendstest asks whether there is one.
var ErrRegistered = errors.New("there is one already")

func interrupted(cause error) error { return fmt.Errorf("%w: %w", ErrInterrupted, cause) }

// A Runner runs handlers of one kind.
type Runner struct {
	DB      *store.DB
	Log     *slog.Logger
	Timeout time.Duration
}

// Call runs a handler that has no transaction. It returns ErrInterrupted, or
// else the handler's error, panic or timeout. Success counts however late it is.
func (r Runner) Call(ctx context.Context, handle func(context.Context) error) error {
	overrun, err := r.call(ctx, handle)
	if err == nil {
		return nil
	}
	return cmp.Or(overrun, err)
}

// call returns why the handler's context ended, if it did, and the handler's error.
func (r Runner) call(ctx context.Context, handle func(context.Context) error) (overrun, err error) {
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()

	// A frozen database looks like a slow handler. Only a ping made as the
	// time runs out can tell them apart: by the return, it may have thawed.
	away := make(chan error, 1)
	ping := func() { away <- r.ping(ctx) }
	stop := context.AfterFunc(limited, ping)
	err = r.recovering(limited, handle)
	deadline, _ := limited.Deadline()
	prompt := time.Since(deadline) < pingPatience
	if stop() {
		if limited.Err() == nil {
			return nil, err
		}
		ping()
	}

	outage, pool := <-away, r.DB.Stats()
	// Handlers that time out together can leave the ping no connection.
	starved := pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections
	switch {
	case ctx.Err() != nil:
		return interrupted(ctx.Err()), err
	case outage != nil && (!starved || !prompt):
		return interrupted(outage), err
	case err == nil:
		return fmt.Errorf("the handler timed out after %s", r.Timeout), nil
	}
	// The error is flattened, so that running out of time is never a rejection.
	return fmt.Errorf("the handler timed out after %s: %s", r.Timeout, fmt.Sprint(err)), err
}

// Run is Call for a handler that works in tx, where late success is a timeout
// too. If it returns nil, no statement that it could see has failed tx.
func (r Runner) Run(ctx context.Context, tx *store.Tx, handle func(context.Context, message.Tx) error) error {
	raw, err := tx.Lend(ctx)
	if err != nil {
		return interrupted(err)
	}
	lent := &lentTx{raw: raw}
	overrun, err := r.call(ctx, func(ctx context.Context) error {
		defer lent.closeRows()
		return handle(ctx, lent)
	})
	cancelled := lent.cancelled || lent.opaque && store.Cancelled(err)
	switch {
	case overrun != nil:
		return overrun
	case !cancelled && (store.Contended(err) || store.Unavailable(err)):
		return interrupted(err)
	case lent.failure == nil && !store.Disconnected(err) && (err == nil || !lent.opaque):
		return err
	}

	// The handler may have hidden a statement's error, or recovered from it;
	// and a network error may be another connection's. The transaction knows.
	broken := tx.Check(ctx)
	switch {
	case broken == nil:
		return err
	case cancelled && err != nil:
		return errors.New(fmt.Sprint(err))
	case cancelled:
		return fmt.Errorf("the handler cancelled a statement, which ends its transaction: %s", lent.failure.Error())
	case store.Transient(lent.failure):
		return interrupted(lent.failure)
	case store.Transient(broken):
		return interrupted(broken)
	case err == nil:
		return fmt.Errorf("the handler ignored a failed statement: %w", lent.failure)
	}
	return err
}

func (r Runner) recovering(ctx context.Context, handle func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
			r.Log.ErrorContext(ctx, "a handler panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return handle(ctx)
}

func (r Runner) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	// A ping can outlive its context and then succeed.
	if err := errors.Join(r.DB.Ping(ctx), ctx.Err()); err != nil {
		return fmt.Errorf("%w: %w", store.ErrUnreachable, err)
	}
	return nil
}
