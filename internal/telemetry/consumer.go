package telemetry

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Revokes is the type under which all revokes are counted, since a revoke needs
// no handler and so can be of any type.
const Revokes = "(revoke)"

// A Lane observes a consumer's work on one type of message.
type Lane struct {
	process                   operation
	applied, rejected, failed counter
	duplicates                counter
	handler                   histogram
}

// Lane returns the Lane of a type that has a handler, or of [Revokes].
func (k *Kit) Lane(consumer, messageType string) *Lane {
	if k == nil {
		return nil
	}
	name, kind := attribute.String("consumer", consumer), attribute.String("type", messageType)
	handled := func(outcome string) counter {
		return k.counter("amends.handled", "Messages that this consumer has answered, duplicates aside.",
			name, kind, attribute.String("outcome", outcome))
	}
	return &Lane{
		process: k.operation("process", semconv.MessagingOperationTypeProcess, trace.SpanKindConsumer, consumer),
		applied: handled("applied"), rejected: handled("rejected"), failed: handled("failed"),
		duplicates: k.counter("amends.duplicates", "Messages that were answered again with their stored verdict.", name, kind),
		handler:    k.histogram("amends.handler.duration", "Time of each run of a handler.", handlerBounds, name, kind),
	}
}

// Ran notes a run of the handler that began at start and has just ended.
func (l *Lane) Ran(start time.Time) {
	if l != nil {
		l.handler.record(time.Since(start).Seconds())
	}
}

// A Batch is the messages that a consumer works on together.
type Batch struct {
	lane   *Lane
	frames []*wire.Frame
	spans  map[uuid.UUID]trace.Span // nil without traces
}

type batchKey struct{}

// Process starts a span for each frame, in that message's own trace. [Enter]
// finds them in the context that it returns.
func (l *Lane) Process(ctx context.Context, frames []*wire.Frame) (context.Context, Batch) {
	b := Batch{lane: l, frames: frames}
	if l == nil || l.process.tracer == nil {
		return ctx, b
	}
	b.spans = make(map[uuid.UUID]trace.Span, len(frames))
	for _, f := range frames {
		b.spans[f.ID] = l.process.start(withParent(ctx, f.Traceparent))
	}
	return context.WithValue(ctx, batchKey{}, b.spans), b
}

// Enter returns ctx with the span of one message of its batch.
func Enter(ctx context.Context, id uuid.UUID) context.Context {
	spans, _ := ctx.Value(batchKey{}).(map[uuid.UUID]trace.Span)
	if span := spans[id]; span != nil {
		return trace.ContextWithSpan(ctx, span)
	}
	return ctx
}

// End records the batch's outcomes. A message with no outcome will be tried again, because of
// err if that is not nil.
func (b Batch) End(outcomes, duplicates map[uuid.UUID]wire.Outcome, err error) {
	if b.lane == nil {
		return
	}
	var applied, rejected, failed, repeated int
	for _, f := range b.frames {
		o, answered := outcomes[f.ID]
		duplicate := duplicates[f.ID].Verdict != ""
		switch {
		case !answered || o.RetryAfter > 0:
		case duplicate:
			repeated++
		case o.Verdict == message.Applied:
			applied++
		case o.Verdict == message.Rejected:
			rejected++
		default:
			failed++
		}
		if span := b.spans[f.ID]; span != nil {
			describeFrame(span, f, o.Verdict, duplicate)
			if !answered {
				setError(span, interrupted, err)
			} else if o.Verdict == "" && o.RetryAfter == 0 {
				setError(span, failure, errors.New(o.Error))
			}
			span.End()
		}
	}
	b.lane.applied.add(applied)
	b.lane.rejected.add(rejected)
	b.lane.failed.add(failed)
	b.lane.duplicates.add(repeated)
}

// describeFrame leaves out what is true of nearly every frame.
func describeFrame(span trace.Span, f *wire.Frame, verdict message.Verdict, duplicate bool) {
	var unusual []attribute.KeyValue
	if f.Attempt > 1 {
		unusual = append(unusual, attemptKey.Int(f.Attempt))
	}
	if duplicate {
		unusual = append(unusual, duplicateKey.Bool(true))
	}
	if f.Revoked {
		unusual = append(unusual, revokedKey.Bool(true))
	}
	subject{f.ID, f.Type, f.CorrelationID, verdict}.describe(span, unusual...)
}

// A Reason is why a consumer left a frame unanswered.
type Reason string

// The reasons.
const (
	Garbage     Reason = "garbage"
	UnknownType Reason = "unknown_type"
	NoRoom      Reason = "no_room"
)

// Ignored counts the frames that a consumer leaves unanswered.
type Ignored map[Reason]counter

// Ignored returns a consumer's counts.
func (k *Kit) Ignored(consumer string) Ignored {
	if k == nil {
		return nil
	}
	counts := Ignored{}
	for _, reason := range []Reason{Garbage, UnknownType, NoRoom} {
		counts[reason] = k.counter("amends.ignored_frames", "Frames that this consumer left unanswered.",
			attribute.String("consumer", consumer), attribute.String("reason", string(reason)))
	}
	return counts
}

// Count counts one frame.
func (i Ignored) Count(reason Reason) {
	if i != nil {
		i[reason].add(1)
	}
}
