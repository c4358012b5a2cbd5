// Package saga runs business flows that span services, and undoes the ones that
// cannot finish. There is no server: a saga lives in its service's own database,
// and any replica picks up the work of one that died.
//
// Write a flow as [Steps], each with a compensation, or as a [Machine] that events
// drive. [Register] it with an [Engine], and start it with [Saga.Start] in a
// transaction of your own. Each move of an instance is committed together with
// its history, its timers and the messages that it sends.
//
// Every instance ends [Completed] or [Compensated], or else is [Stuck], with its
// errors on record, until an operator retries or skips what failed. Package
// sagatest explores a definition's failures before production does.
package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
	"github.com/amends/amends/saga/internal/unknown"
)

// MaxDataBytes limits an instance's data, as JSON.
const MaxDataBytes = 64 << 10

// A Definition is a [Steps] or a [Machine], over data of type D that
// encoding/json can store.
type Definition[D any] interface {
	converter
	// holds only lets the compiler infer D.
	holds(D)
}

// A converter turns a typed definition into the untyped form that package core runs.
type converter interface{ toCore() *core.Definition }

func (Steps[D]) holds(D)   {}
func (Machine[D]) holds(D) {}

// A Plan is a definition that has passed [Check].
type Plan struct{ sealed }

type sealed = core.Sealed

// Check returns the first fault in a definition, naming the step or state. It
// needs no database, and [Register] does it too.
func Check[D any](definition Definition[D]) (Plan, error) {
	d := definition.toCore()
	d.Version = cmp.Or(d.Version, 1)
	if err := d.Check(); err != nil {
		return Plan{}, fmt.Errorf("saga %.255q: %w", d.Name, err)
	}
	return Plan{core.Seal(d)}, nil
}

// Retry says how often to try something that fails. A zero field is taken from the saga's own
// Retry, or else has its default.
type Retry struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Attempts is the number of failures after which it gives up. The default is 10.
	Attempts int
	// After is the wait after the first failure, which doubles with each further
	// one up to MaxWait. The defaults are a second and five minutes.
	After, MaxWait time.Duration
}

func (r Retry) toCore() core.Retry {
	return core.Retry{Attempts: r.Attempts, After: r.After, MaxWait: r.MaxWait}
}

// Reject returns the error with which an action reports that it had no effect and must not be
// retried. It is the same error as that of inbox.Reject, so inbox.Rejection recognises it.
func Reject(reason string) error { return attempt.Reject(reason) }

// A Saga is a registered version of a definition.
type Saga[D any] struct {
	engine  *Engine
	version sagasql.SagaVersion
}

// Start starts the instance for a business key, in the caller's transaction. It
// reports false, and changes nothing, if the key has ever had one. The instance
// takes the context's headers, and its correlation id or a new one.
//
// An error that wraps [message.ErrInvalid] leaves tx usable.
func (s *Saga[D]) Start(ctx context.Context, tx outbox.Tx, key string, data D) (started bool, err error) {
	encoded, err := encode(&data)
	if err == nil {
		started, err = s.engine.start(ctx, tx, s.version, key, encoded)
	}
	if err != nil {
		return false, fmt.Errorf("start saga %q for %.255q: %w", s.version.Name, key, err)
	}
	return started, nil
}

func (e *Engine) start(ctx context.Context, tx outbox.Tx, version sagasql.SagaVersion, key string, data json.RawMessage) (bool, error) {
	correlationID := message.CorrelationID(ctx)
	if correlationID == "" {
		correlationID = uuid.NewString()
	}
	headers, badHeaders := wire.EncodeHeaders(message.Headers(ctx))
	if err := cmp.Or(wire.CheckName("key", key), wire.CheckName("correlation id", correlationID), badHeaders); err != nil {
		return false, err
	}
	start := sagasql.SagaStart{SagaVersion: version, Key: key, CorrelationID: correlationID, Headers: headers, Data: data}
	end := e.telemetry.StartSaga(ctx, &start)
	hook := &pg.CommitHook{Committed: e.committed.Wake}
	started, err := sagasql.StartSaga(ctx, e.db, pg.Unwrap(tx), start, hook)
	if started && !hook.Watch(pg.Unwrap(tx)) {
		e.expected.Wake()
	}
	end(err)
	return started, err
}

// Lookup is [Engine.Lookup], and decodes the data too. Once the instance has
// been purged, that is the zero value.
func (s *Saga[D]) Lookup(ctx context.Context, key string) (Instance, D, error) {
	var data D
	instance, err := s.engine.Lookup(ctx, s.version.Name, key)
	if err == nil {
		err = wire.Unmarshal("saga's data", instance.Data, &data)
	}
	return instance, data, err
}

func encode[D any](data *D) (json.RawMessage, error) {
	encoded, err := wire.Marshal("data", data)
	return encoded, cmp.Or(checkSize(encoded), err)
}

func checkSize(data json.RawMessage) error {
	if len(data) > MaxDataBytes {
		return fmt.Errorf("%w data: it has %d bytes, and the limit is %d (64 KiB); keep rows in a table, and only their key here",
			message.ErrInvalid, len(data), MaxDataBytes)
	}
	return nil
}

// reencode returns what remains of a document that passes through D.
func reencode[D any](document []byte) ([]byte, error) {
	var data D
	if err := json.Unmarshal(document, &data); err != nil {
		return nil, err
	}
	return wire.Marshal("data", &data)
}

// typed turns a function over data into one over its JSON. Changes to the data
// are kept only if it succeeds. Stored fields that D lacks are kept too.
func typed[D any](run func(context.Context, core.Env, *D, *core.Output) error) core.Func {
	return func(ctx context.Context, env core.Env) (output core.Output, err error) {
		var data D
		if len(env.Data) > 0 {
			if err := json.Unmarshal(env.Data, &data); err != nil {
				return output, fmt.Errorf("%w: %w", core.ErrUnreadable, err)
			}
		}
		// Data that cannot be encoded yet, such as a zero value, has no known fields.
		before, _ := wire.Marshal("data", &data)
		if err := run(ctx, env, &data, &output); err != nil {
			return output, err
		}
		after, err := encode(&data)
		if err != nil {
			return output, err
		}
		output.Data = unknown.Keep(env.Data, before, after, reencode[D])
		return output, checkSize(output.Data)
	}
}
