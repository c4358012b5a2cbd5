package telemetry

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// CorrelationKey is the attribute that holds the correlation id, on every span.
const CorrelationKey = semconv.MessagingMessageConversationIDKey

const (
	typeKey      = attribute.Key("amends.message.type")
	attemptKey   = attribute.Key("amends.attempt")
	verdictKey   = attribute.Key("amends.verdict")
	duplicateKey = attribute.Key("amends.duplicate")
	revokedKey   = attribute.Key("amends.revoked")
)

// An operation is one kind of span on one destination, as the messaging
// conventions name it.
type operation struct {
	tracer trace.Tracer
	name   string
	// options are for Start, and hold what a sampler may go by.
	options []trace.SpanStartOption
}

func (k *Kit) operation(name string, category attribute.KeyValue, kind trace.SpanKind, destination string) operation {
	return operation{k.tracer, name + " " + destination, []trace.SpanStartOption{
		trace.WithSpanKind(kind),
		trace.WithAttributes(semconv.MessagingSystemNameKey.String("amends"), semconv.MessagingOperationName(name),
			category, semconv.MessagingDestinationName(destination)),
	}}
}

func (o operation) start(parent context.Context) trace.Span {
	_, span := o.tracer.Start(parent, o.name, o.options...)
	return span
}

// A subject is the message that a span is about.
type subject struct {
	id                         uuid.UUID
	messageType, correlationID string
	verdict                    message.Verdict
}

// describe costs nothing for a span that the sampler has dropped.
func (s subject) describe(span trace.Span, more ...attribute.KeyValue) {
	if !span.IsRecording() {
		return
	}
	all := append(make([]attribute.KeyValue, 0, 4+len(more)), semconv.MessagingMessageID(s.id.String()), typeKey.String(s.messageType))
	if s.correlationID != "" {
		all = append(all, CorrelationKey.String(s.correlationID))
	}
	if s.verdict != "" {
		all = append(all, verdictKey.String(string(s.verdict)))
	}
	span.SetAttributes(append(all, more...)...)
}

// The values of error.type.
const (
	failure     = "failure"     // the handler's own fault
	interrupted = "interrupted" // anything else
	refused     = "refused"     // a message that was not written
)

// setError gives a span its error, if there is one.
func setError(span trace.Span, kind string, err error) {
	if err != nil {
		span.SetAttributes(semconv.ErrorTypeKey.String(kind))
		span.SetStatus(codes.Error, wire.Clean(fmt.Sprint(err)))
	}
}

// An End ends a span with its error, or nil.
type End func(error)

func endNothing(error) {}

// Traceparent returns the W3C form of ctx's span, or "" if it has none.
func Traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	var c carrier
	propagation.TraceContext{}.Inject(ctx, &c)
	return string(c)
}

// withParent returns ctx with the span that traceparent names. If it names none,
// the next span begins a trace, whatever span ctx had.
func withParent(ctx context.Context, traceparent string) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	c := carrier(traceparent)
	return propagation.TraceContext{}.Extract(ctx, &c)
}

// A carrier holds the one header that a message has room for.
type carrier string

const header = "traceparent"

func (*carrier) Keys() []string { return []string{header} }

func (c *carrier) Get(key string) string {
	if key != header {
		return ""
	}
	return string(*c)
}

func (c *carrier) Set(key, value string) {
	if key == header {
		*c = carrier(value)
	}
}
