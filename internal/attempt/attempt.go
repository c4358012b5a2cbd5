// Package attempt runs a user's handler, and tells the handler's own fault from
// the faults around it. Only the first kind may count towards a dead message.
package attempt

import (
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

func interrupted(cause error) error { return fmt.Errorf("%w: %w", ErrInterrupted, cause) }

// A Runner runs handlers of one kind.
type Runner struct {
	DB      *store.DB
	Log     *slog.Logger
	Timeout time.Duration
}

// Call runs a handler that has no transaction. It returns ErrInterrupted, or
// else the handler's error, panic or timeout.
func (r Runner) Call(ctx context.Context, handle func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()

	// A frozen database looks like a slow handler. Only a ping made as the
	// time runs out can tell them apart: by the return, it may have thawed.
	away := make(chan error, 1)
	stop := context.AfterFunc(limited, func() { away <- r.ping(ctx) })
	err := r.recovering(limited, handle)
	if stop() {
		return err
	}
	outage := <-away
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return interrupted(ctx.Err())
	case outage != nil:
		return interrupted(outage)
	}
	// The error is flattened, so that running out of time is never a rejection.
	return fmt.Errorf("the handler timed out after %s: %s", r.Timeout, err.Error())
}

// Run is Call for a handler that works in tx. If it returns nil, no statement
// that it could see has failed the transaction.
func (r Runner) Run(ctx context.Context, tx *store.Tx, handle func(context.Context, message.Tx) error) error {
	raw, err := tx.Lend(ctx)
	if err != nil {
		return interrupted(err)
	}
	lent := &lentTx{raw: raw}
	err = r.Call(ctx, func(ctx context.Context) error {
		defer lent.closeRows()
		return handle(ctx, lent)
	})
	switch {
	case errors.Is(err, ErrInterrupted):
		return err
	case !lent.cancelled && (store.Contended(err) || store.Unavailable(err)):
		return interrupted(err)
	case lent.failure == nil && !store.Disconnected(err):
		return err
	}

	// The handler may have hidden a statement's error, or recovered from it;
	// and a network error may be another connection's. The transaction knows.
	broken := tx.Check(ctx)
	switch {
	case broken == nil:
		return err
	case lent.cancelled && err != nil:
		return errors.New(err.Error())
	case lent.cancelled:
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
