package attempt

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/amends/amends/internal/pg"
)

const (
	// returnTimeout is how long a handler has to return once its context has ended.
	returnTimeout = 500 * time.Millisecond
	// pingTimeout is how long a database that is up may take to answer a ping.
	pingTimeout = 2 * time.Second
)

// AbandonedError is the error of a handler that was still running after its context
// had ended. It wraps the timeout, or ErrInterrupted.
type AbandonedError struct {
	cause    error
	returned <-chan error
}

func (a *AbandonedError) Error() string { return a.cause.Error() }
func (a *AbandonedError) Unwrap() error { return a.cause }

// Wait waits for the handler to return, and returns nil if it succeeded. If ctx
// ends first, or the handler returns any error, it returns a.
func (a *AbandonedError) Wait(ctx context.Context) (returned bool, err error) {
	select {
	case <-ctx.Done():
		return false, a
	case err := <-a.returned:
		if err != nil {
			return true, a
		}
		return true, nil
	}
}

// watch runs a handler under its timeout. It returns why the handler's context
// ended, if it did, and the handler's error. wrapped is nil for a call.
func (r Runner) watch(ctx context.Context, wrapped *handlerTx, handle func(context.Context) error) (overrun, err error) {
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	returned := make(chan error, 1)
	go r.runRecovering(limited, handle, returned)

	finished := false
	select {
	case err = <-returned:
		if limited.Err() == nil {
			return nil, err
		}
		finished = true
	case <-limited.Done():
	}

	// A frozen database looks like a slow handler. Only a ping made as the
	// time runs out can tell them apart: by the return, it may be answering again.
	awaitPing := r.ping(ctx)
	if !finished {
		select {
		case err = <-returned:
			finished = true
		case <-time.After(returnTimeout):
		}
	}
	inStatement := false
	if !finished && wrapped != nil {
		inStatement = wrapped.abandon()
	}

	// Handlers that time out together can leave the ping no connection. A ping
	// that fails for that reason proves nothing, unless a statement hangs too.
	pool := r.DB.Stats()
	poolFull := pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections
	switch outage := awaitPing(); {
	case ctx.Err() != nil:
		overrun = interrupted(ctx.Err())
	case outage != nil && (!poolFull || inStatement):
		overrun = interrupted(outage)
	case !finished:
		overrun = fmt.Errorf("the handler timed out after %s, and has not returned", r.Timeout)
	case err == nil:
		overrun = fmt.Errorf("the handler timed out after %s", r.Timeout)
	default:
		// The error is flattened, so that running out of time is never a rejection.
		overrun = fmt.Errorf("the handler timed out after %s: %s", r.Timeout, fmt.Sprint(err))
	}
	if finished {
		return overrun, err
	}
	r.Log.ErrorContext(ctx, "a handler has not returned after its context ended, and is abandoned", "work", r.Work, "error", overrun)
	return &AbandonedError{cause: overrun, returned: returned}, nil
}

// runRecovering sends the handler's error, or one that says how else it ended.
func (r Runner) runRecovering(ctx context.Context, handle func(context.Context) error, returned chan<- error) {
	err := errors.New("the handler ended its goroutine without returning")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
			r.Log.ErrorContext(ctx, "a handler panicked", "work", r.Work, "error", err, "stack", string(debug.Stack()))
		}
		returned <- err
	}()
	err = handle(ctx)
}

// ping starts a ping, and returns the function that waits for its result. That
// does not wait for the driver, which outlives its context on a frozen server.
func (r Runner) ping(ctx context.Context) (await func() error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	answered := make(chan error, 1)
	go func() { answered <- errors.Join(r.DB.Ping(ctx), ctx.Err()) }()
	return func() (err error) {
		defer cancel()
		select {
		case err = <-answered:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("%w: %w", pg.ErrUnreachable, err)
		}
		return nil
	}
}
