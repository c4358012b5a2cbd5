package attempt

import (
	"context"
	"errors"

	"github.com/amends/amends/message"
)

var errNotCalled = errors.New("the middleware returned nil without calling next")

// Through calls run through a middleware, which may be nil. It succeeds only if
// both do, so a middleware cannot have work recorded as done that was not.
func Through[T any](ctx context.Context, middleware message.Middleware, tx message.Tx, work message.Work, run func(context.Context) (T, error)) (T, error) {
	if middleware == nil {
		return run(ctx)
	}
	var result T
	runErr := errNotCalled
	err := middleware(ctx, tx, work, func(ctx context.Context) error {
		result, runErr = run(ctx)
		return runErr
	})
	if err != nil {
		return *new(T), err
	}
	return result, runErr
}
