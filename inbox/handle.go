package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// baseConcurrency is what each type has by default, whatever the others use.
	baseConcurrency = 4
	// maxSteps bounds the savepoints that one transaction keeps. Past 64, every
	// other session's visibility checks get slow, and handlers may add their own.
	maxSteps = 48
	// maxBatchSize is the most messages that share a transaction.
	maxBatchSize = 1024
)

// A handler is the code for one type of message, with its types erased.
type handler struct {
	settings
	// Exactly one of step and call is set. A step works in a transaction, and returns an outcome
	// for each message or else an error. oneAtATime means that it takes only one message in each
	// run.
	step       func(context.Context, message.Tx, []*wire.Frame) ([]wire.Outcome, error)
	oneAtATime bool
	call       func(context.Context, *wire.Frame) (wire.Outcome, error)
	// checkPayload fails if a call's payload does not decode.
	checkPayload func(*wire.Frame) error
}

// An Option adjusts one handler.
type Option func(*settings)

type settings struct {
	timeout     time.Duration
	concurrency int
	// concurrencySet means that the concurrency is not the default.
	concurrencySet bool
	// grows means that the default may be exceeded while the pool has spare connections.
	grows     bool
	batchSize int
	retry     wire.RetryPolicy
	// rate is nil if there is no limit.
	rate *rateLimit
}

// Timeout limits each run of the handler. When it is up, the handler's context
// ends and the attempt is a failure. The default is 30s.
func Timeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// Concurrency limits how many transactions or calls of the handler run at once
// in this process. Each type has its own, so a slow type holds up no other while
// the pool has connections.
//
// The default is 4. For a handler that has a transaction, it is half of the pool if that
// is less. A handler with a transaction for each message gets more while the inbox runs
// fewer than 16 transactions in all, and uses under half of its pool.
func Concurrency(n int) Option {
	return func(s *settings) { s.concurrency, s.concurrencySet = n, true }
}

// BatchSize lets up to n messages share a transaction, which is faster. The default
// is 1 for [Handle], and 1024, the most allowed, for [HandleBatch]. Below the limit
// the size follows the handler's speed, so that a transaction takes about 100ms.
// A HandleBatch handler that is slow even for one message may take up to 2s.
//
// Messages in one transaction commit together, and share all of its state: SET
// LOCAL and set_config, the role, locks, temporary tables and now(). So do not use
// it with a handler that sets a tenant for row-level security. The handler may also
// run again on a message because a later one was not applied.
func BatchSize(n int) Option { return func(s *settings) { s.batchSize = n } }

// Handle registers the handler for messages of type t. Each message has a
// transaction of its own, unless [BatchSize] is given.
//
// A nil error applies the message: the handler's writes are committed, and its
// result goes to the sender. An error from [Reject] rejects it. Any other error,
// a panic or a timeout is a failure, and the sender tries again with backoff.
// Only an applied message keeps its writes.
//
// The handler may run again after a rollback. So it should act only through tx;
// [HandleCall] is for other work. Registering twice, or after Run, is an error.
func Handle[P, R any](in *Inbox, t message.Type[P, R], handle func(context.Context, message.Tx, Message[P]) (R, error), options ...Option) error {
	step := func(ctx context.Context, tx message.Tx, frames []*wire.Frame) ([]wire.Outcome, error) {
		m, err := decode[P](in, frames[0])
		if err != nil {
			return nil, err
		}
		result, err := attempt.Through(m.Context(ctx), in.config.Middleware, tx, message.Work{Kind: message.Handler, Name: t.Name()},
			func(ctx context.Context) (R, error) { return handle(ctx, tx, m) })
		return []wire.Outcome{outcome(result, err)}, err
	}
	return in.register(t.Name(), handle != nil, &handler{step: step, oneAtATime: true}, 1, options)
}

// An Outcome is what a batch handler says of one message: what the handler of
// [Handle] would return for it.
type Outcome[R any] struct {
	Result R
	Err    error
}

// HandleBatch registers a handler that takes all the waiting messages of type t
// at once, for set-based SQL. It returns an Outcome for each, in order, or nil
// to apply them all with no result. The messages share one transaction, with all
// that [BatchSize] says of that.
//
// If it rejects or fails some, its writes are undone and it runs again with the
// others, so it need not take care to write nothing for those. If it returns an
// error, it runs again on halves of the batch until the bad message is alone.
//
// The context has no correlation id, headers or span, since each message has its own:
// see [Message.Context]. With a [Config.Middleware], all the messages have the
// same headers, and the context has them too.
func HandleBatch[P, R any](in *Inbox, t message.Type[P, R], handle func(context.Context, message.Tx, []Message[P]) ([]Outcome[R], error), options ...Option) error {
	step := func(ctx context.Context, tx message.Tx, frames []*wire.Frame) ([]wire.Outcome, error) {
		messages, outcomes, allDecoded := make([]Message[P], len(frames)), make([]wire.Outcome, len(frames)), true
		for i, f := range frames {
			var err error
			outcomes[i].Verdict = message.Applied
			if messages[i], err = decode[P](in, f); err != nil {
				outcomes[i], allDecoded = errorOutcome(err), false
			}
		}
		if !allDecoded {
			return outcomes, nil
		}
		returned, err := attempt.Through(in.batchContext(ctx, frames), in.config.Middleware, tx, message.Work{Kind: message.Handler, Name: t.Name()},
			func(ctx context.Context) ([]Outcome[R], error) { return handle(ctx, tx, messages) })
		if err == nil && returned != nil && len(returned) != len(frames) {
			err = fmt.Errorf("the handler gave %d outcomes for %d messages", len(returned), len(frames))
		}
		for i := 0; err == nil && i < len(returned); i++ {
			outcomes[i] = outcome(returned[i].Result, returned[i].Err)
			// Such an error is treated as an error of the whole run.
			if len(returned) == 1 || pg.Contended(returned[i].Err) || pg.Unavailable(returned[i].Err) {
				err = returned[i].Err
			}
		}
		return outcomes, err
	}
	return in.register(t.Name(), handle != nil, &handler{step: step}, maxBatchSize, options)
}

// HandleCall registers a handler for work outside the database, such as a call
// to a payment gateway. No transaction is open while it runs. It returns what
// the handler of [Handle] does, and its verdict is recorded afterwards.
//
// It runs at least once, and again after a failure or a crash, so pass on
// [Message.IdempotencyKey]. Once a call may have begun, a revoke cannot reject
// the message: the handler is run to its verdict instead.
//
// No other attempt starts while the handler runs, unless its process freezes or
// loses the database until four seconds past the [Timeout]. A handler that runs past
// its timeout has failed, as has each resend until it returns. If it then returns
// nil, the message is applied.
func HandleCall[P, R any](in *Inbox, t message.Type[P, R], handle func(context.Context, Message[P]) (R, error), options ...Option) error {
	call := func(ctx context.Context, f *wire.Frame) (wire.Outcome, error) {
		m, err := decode[P](in, f)
		if err != nil {
			return wire.Outcome{}, err
		}
		result, err := attempt.Through(m.Context(ctx), in.config.Middleware, nil, message.Work{Kind: message.Handler, Name: t.Name()},
			func(ctx context.Context) (R, error) { return handle(ctx, m) })
		return outcome(result, err), err
	}
	decodes := func(f *wire.Frame) error {
		_, err := decode[P](in, f)
		return err
	}
	return in.register(t.Name(), handle != nil, &handler{call: call, checkPayload: decodes}, 1, options)
}

func (in *Inbox) register(name string, given bool, h *handler, batchSize int, options []Option) error {
	h.settings = settings{timeout: attempt.DefaultTimeout, concurrency: baseConcurrency, batchSize: batchSize}
	for _, option := range options {
		option(&h.settings)
	}
	h.batchSize = min(h.batchSize, maxBatchSize)
	if h.call != nil || h.rate != nil {
		h.batchSize = min(h.batchSize, 1)
	}
	h.grows = h.oneAtATime && !h.concurrencySet && h.batchSize == 1 && h.rate == nil

	in.mu.Lock()
	defer in.mu.Unlock()
	err := wire.CheckName("type", name)
	switch {
	case in.handlers[name] != nil:
		err = attempt.ErrRegistered
	case !given:
		err = errors.New("it is nil")
	case h.timeout <= 0 || h.concurrency <= 0 || h.batchSize <= 0:
		err = errors.New("its timeout, concurrency and batch size must be positive")
	case h.retry.MaxFailures < 0 || h.retry.Backoff < 0 || h.retry.MaxBackoff < 0:
		err = errors.New("its retry policy has a negative field")
	case in.sealed:
		err = errors.New("register it before Run")
	case err == nil && h.rate != nil:
		err = h.rate.check()
	}
	if err != nil {
		return fmt.Errorf("register a handler for %.255q: %w", name, err)
	}
	in.handlers[name] = h
	return nil
}
