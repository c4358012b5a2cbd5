package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// listenerPrefix keeps listeners' names apart from types'.
const listenerPrefix = "@"

// checkType refuses a type whose verdicts could be taken for a listener's.
func checkType(name string) error {
	if strings.HasPrefix(name, listenerPrefix) {
		return fmt.Errorf("%w type: it must not begin with %s", message.ErrInvalid, listenerPrefix)
	}
	return wire.CheckName("type", name)
}

// sagaLockTimeout is how long a saga's verdict waits for its instance, which is
// locked while a step runs. The verdict is then postponed, so that it does not take
// a place that other instances' verdicts need.
const sagaLockTimeout = 50 * time.Millisecond

// A handler is the code for some verdicts, with its types erased.
type handler struct {
	handle  func(context.Context, message.Tx, *outboxsql.Unsettled) error
	timeout time.Duration
	// concurrency is not positive if the default applies.
	concurrency int
	// lockTimeout, if set, limits each wait for a lock. Reaching it is no failure.
	lockTimeout time.Duration
}

// A HandlerOption adjusts one verdict handler.
type HandlerOption func(*handler)

// Timeout limits each run of the handler. When it is up, the handler's context
// ends and the run is a failure. The default is the Config's HandlerTimeout.
func Timeout(d time.Duration) HandlerOption { return func(h *handler) { h.timeout = d } }

// Concurrency limits how many verdicts the handler runs at once in this process.
// Each handler has its own limit, so a slow one delays no other.
//
// The default is 8. On a pool with SetMaxOpenConns it may be lower: a handler gets
// at most a quarter of the pool, and all handlers together about half.
func Concurrency(n int) HandlerOption { return func(h *handler) { h.concurrency = n } }

// Rejected is a message that had no effect on its consumer, and never will.
type Rejected[P any] struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID       uuid.UUID
	Consumer string
	Key      string
	Payload  P
	Reason   string
	// Revoked means that a revoke was asked for, or that the deadline passed,
	// before the verdict was received.
	Revoked bool
}

// Applied is a message whose consumer has committed its effects.
type Applied[P, R any] struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID       uuid.UUID
	Consumer string
	Key      string
	Payload  P
	Result   R
}

// OnRejected registers the handler that compensates for a rejected message of
// type t. It runs in the transaction that settles the message, which no other
// message shares. If it fails, that is rolled back and tried again with backoff,
// for as long as it takes.
//
// The handler runs on several messages at once: see [Concurrency]. It gets the
// messages of one [Key] one at a time and in order, except that a message in
// backoff does not hold up the next.
//
// A rejected message stays in the outbox until some process has such a handler,
// or an operator dismisses it. Registering twice, or after Run, is an error.
func OnRejected[P, R any](o *Outbox, t message.Type[P, R], handle func(context.Context, message.Tx, Rejected[P]) error, options ...HandlerOption) error {
	return o.register(t.Name(), checkType(t.Name()), handle != nil, func(ctx context.Context, tx message.Tx, u *outboxsql.Unsettled) error {
		m := Rejected[P]{ID: u.ID, Consumer: u.Consumer, Key: u.Key, Reason: u.Reason, Revoked: u.Revoked}
		if err := wire.Unmarshal("payload", u.Payload, &m.Payload); err != nil {
			return err
		}
		return handle(ctx, tx, m)
	}, options, message.Rejected)
}

// OnApplied registers a handler for applied messages of type t, which runs as
// that of [OnRejected] does.
//
// [Outbox.Run] stores in the database that t has this handler. From then on every
// applied message of type t waits for it, whichever process or SQL statement sent
// the message. Only `worker handlers remove` ends that.
func OnApplied[P, R any](o *Outbox, t message.Type[P, R], handle func(context.Context, message.Tx, Applied[P, R]) error, options ...HandlerOption) error {
	return o.register(t.Name(), checkType(t.Name()), handle != nil, func(ctx context.Context, tx message.Tx, u *outboxsql.Unsettled) error {
		m := Applied[P, R]{ID: u.ID, Consumer: u.Consumer, Key: u.Key}
		if err := errors.Join(wire.Unmarshal("payload", u.Payload, &m.Payload), wire.Unmarshal("result", u.Result, &m.Result)); err != nil {
			return err
		}
		return handle(ctx, tx, m)
	}, options, message.Applied)
}

// A Decision is either verdict on a message of any type.
type Decision struct {
	ID       uuid.UUID
	Consumer string
	Type     string
	Key      string
	// Reference is what was given to [ReplyTo].
	Reference string
	Payload   json.RawMessage
	Verdict   message.Verdict
	Result    json.RawMessage
	Reason    string
	Revoked   bool
}

// Listen registers the handler for both verdicts on messages that are sent with
// [ReplyTo] and this name. So two parts of a program can send one type, and each
// receives only its own verdicts. The handler runs as that of [OnRejected] does.
//
// A name belongs to the database, not the process, and "saga" is package saga's.
func Listen(o *Outbox, name string, handle func(context.Context, message.Tx, Decision) error, options ...HandlerOption) error {
	if name == sagasql.SagaListener {
		options = append(slices.Clip(options), func(h *handler) { h.lockTimeout = sagaLockTimeout })
	}
	badName := cmp.Or(wire.CheckName("listener", name), wire.CheckName("listener", listenerPrefix+name))
	return o.register(listenerPrefix+name, badName, handle != nil, func(ctx context.Context, tx message.Tx, u *outboxsql.Unsettled) error {
		return handle(ctx, tx, Decision{
			ID: u.ID, Consumer: u.Consumer, Type: u.Type, Key: u.Key, Reference: u.Reference, Payload: u.Payload,
			Verdict: u.Verdict, Result: u.Result, Reason: u.Reason, Revoked: u.Revoked,
		})
	}, options, message.Applied, message.Rejected)
}

func (o *Outbox) register(name string, badName error, given bool,
	handle func(context.Context, message.Tx, *outboxsql.Unsettled) error, options []HandlerOption, verdicts ...message.Verdict,
) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := badName
	switch {
	case o.handlers[outboxsql.HandlerKey{Name: name, Verdict: verdicts[0]}] != nil:
		err = attempt.ErrRegistered
	case !given:
		err = errors.New("it is nil")
	case o.sealed:
		err = errors.New("register it before Run")
	}
	if err != nil {
		return fmt.Errorf("register a handler for %s %.255q: %w", verdicts[0], name, err)
	}
	h := &handler{handle: handle}
	for _, option := range options {
		option(h)
	}
	if h.timeout <= 0 {
		h.timeout = o.handlerTimeout
	}
	for _, verdict := range verdicts {
		o.handlers[outboxsql.HandlerKey{Name: name, Verdict: verdict}] = h
		o.handlesApplied = o.handlesApplied || verdict == message.Applied
	}
	return nil
}

// storeAppliedHandlers tells every process that records verdicts which types
// have an OnApplied handler here.
func (o *Outbox) storeAppliedHandlers(ctx context.Context) error {
	var types []string
	for key := range o.handlers {
		if key.Verdict == message.Applied && !strings.HasPrefix(key.Name, listenerPrefix) {
			types = append(types, key.Name)
		}
	}
	if len(types) == 0 {
		return nil
	}
	slices.Sort(types)
	if err := o.db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.AddAppliedHandlers(ctx, tx, types) }); err != nil {
		return fmt.Errorf("store the types that have OnApplied handlers: %w", err)
	}
	return nil
}
