package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/sagasql"
)

const (
	sagaNameKey = attribute.Key("amends.saga.name")
	sagaKeyKey  = attribute.Key("amends.saga.key")
)

// StartSaga starts the parent span of all of an instance's work, and sets s.Traceparent to it.
func (k *Kit) StartSaga(ctx context.Context, s *sagasql.SagaStart) End {
	if !k.traces() {
		return endNothing
	}
	ctx, span := k.tracer.Start(ctx, "start "+s.Name,
		trace.WithAttributes(sagaNameKey.String(s.Name), sagaKeyKey.String(s.Key), CorrelationKey.String(s.CorrelationID)))
	s.Traceparent = Traceparent(ctx)
	return func(err error) {
		setError(span, refused, err)
		span.End()
	}
}

// A Saga observes the instances of one registered saga.
type Saga struct {
	tracer   trace.Tracer
	jobs     histogram
	finished map[string]counter // by status
}

// Saga returns the Saga of a registered name, whose instances end in these statuses.
func (k *Kit) Saga(name string, ends ...string) *Saga {
	if k == nil {
		return nil
	}
	label := attribute.String("saga", name)
	s := &Saga{
		tracer: k.tracer, finished: map[string]counter{},
		jobs: k.histogram("amends.saga.step.duration", "Time of each run of a saga's step, undo or transition.", handlerBounds, label),
	}
	for _, status := range ends {
		s.finished[status] = k.counter("amends.sagas.finished", "Instances that this process has finished.",
			label, attribute.String("status", status))
	}
	return s
}

// Step starts the span of one run of an instance's task.
func (s *Saga) Step(ctx context.Context, row *sagasql.Saga, task string) (context.Context, End) {
	if s == nil {
		return ctx, endNothing
	}
	start := time.Now()
	timed := func(error) { s.jobs.record(time.Since(start).Seconds()) }
	if s.tracer == nil {
		return ctx, timed
	}
	ctx, span := s.tracer.Start(withParent(ctx, row.Traceparent), row.Name+" "+task,
		trace.WithAttributes(sagaNameKey.String(row.Name), sagaKeyKey.String(row.Key), CorrelationKey.String(row.CorrelationID)))
	return ctx, func(err error) {
		timed(err)
		_, rejected := attempt.Rejection(err)
		switch {
		case rejected:
			span.SetAttributes(verdictKey.String("rejected"))
		case errors.Is(err, attempt.ErrInterrupted):
			setError(span, interrupted, err)
		default:
			setError(span, failure, err)
		}
		span.End()
	}
}

// Moved notes a committed move from one status to another, or to the same.
func (s *Saga) Moved(from, to string) {
	if s == nil || from == to {
		return
	}
	if finished, ok := s.finished[to]; ok {
		finished.add(1)
	}
}
