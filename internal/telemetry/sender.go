package telemetry

import (
	"context"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Send starts a span for each draft, as a child of the draft's Traceparent, and then sets
// Traceparent to the new span. A draft with no consumer is an event.
func (k *Kit) Send(ctx context.Context, drafts []outboxsql.Draft) End {
	if !k.traces() {
		return endNothing
	}
	var op operation
	spans := make([]trace.Span, len(drafts))
	for i := range drafts {
		d := &drafts[i]
		switch {
		case d.Consumer == "":
			op = k.operation("publish", semconv.MessagingOperationTypeSend, trace.SpanKindProducer, d.Type)
		case i == 0 || d.Consumer != drafts[i-1].Consumer:
			op = k.operation("send", semconv.MessagingOperationTypeSend, trace.SpanKindProducer, d.Consumer)
		}
		parent := trace.SpanContextFromContext(withParent(ctx, d.Traceparent)).WithRemote(false)
		spans[i] = op.start(trace.ContextWithSpanContext(ctx, parent))
		subject{id: d.ID, messageType: d.Type, correlationID: d.CorrelationID}.describe(spans[i])
		d.Traceparent = Traceparent(trace.ContextWithSpan(ctx, spans[i]))
	}
	return func(err error) {
		for _, span := range spans {
			setError(span, refused, err)
			span.End()
		}
	}
}

func (k *Kit) settling(consumer string) operation {
	return k.operation("settle", semconv.MessagingOperationTypeSettle, trace.SpanKindClient, consumer)
}

// Settle starts the span in which a verdict's handler runs.
func (k *Kit) Settle(ctx context.Context, row *outboxsql.Unsettled) (context.Context, End) {
	if !k.traces() {
		return ctx, endNothing
	}
	span := k.settling(row.Consumer).start(withParent(ctx, row.Traceparent))
	subject{row.ID, row.Type, row.CorrelationID, row.Verdict}.describe(span)
	return trace.ContextWithSpan(ctx, span), func(err error) {
		setError(span, failure, err)
		span.End()
	}
}

// A Link observes a sender's traffic with one declared consumer.
type Link struct {
	settle                      operation
	sends, resends              counter
	applied, rejected, failures counter
	delay                       histogram
}

// Link returns the Link of a declared consumer.
func (k *Kit) Link(consumer string) *Link {
	if k == nil {
		return nil
	}
	name := attribute.String("consumer", consumer)
	verdicts := func(v message.Verdict) counter {
		return k.counter("amends.verdicts", "Verdicts that this sender has recorded.", name, attribute.String("verdict", string(v)))
	}
	return &Link{
		settle:  k.settling(consumer),
		sends:   k.counter("amends.sends", "Frames published, resends included.", name),
		resends: k.counter("amends.resends", "Frames published for a second or later attempt.", name),
		applied: verdicts(message.Applied), rejected: verdicts(message.Rejected),
		failures: k.counter("amends.failures", "Failures that this sender has counted against messages.", name),
		delay:    k.histogram("amends.verdict.delay", "Time from a message's Send to the recording of its verdict.", delayBounds, name),
	}
}

// Sent counts published frames, of which some were resends.
func (l *Link) Sent(frames, resends int) {
	if l != nil {
		l.sends.add(frames)
		l.resends.add(resends)
	}
}

// Settled notes applied messages that needed no handler.
func (l *Link) Settled(settled outboxsql.Settled) {
	if l == nil {
		return
	}
	for _, milliseconds := range settled.Ages {
		l.delay.record(float64(milliseconds) / 1000)
	}
	for _, m := range settled.Traced {
		l.endTrace(m)
	}
	l.applied.add(len(settled.Ages))
}

// endTrace adds the span of a message that settled with no handler. Outside a trace,
// it would say nothing.
func (l *Link) endTrace(m outboxsql.TracedMessage) {
	if l.settle.tracer != nil && m.Traceparent != "" {
		span := l.settle.start(withParent(context.Background(), m.Traceparent))
		subject{m.ID, m.Type, m.CorrelationID, message.Applied}.describe(span)
		span.End()
	}
}

// Recorded notes a committed batch of replies to rows: the messages that it
// settled, the verdicts that it held for their handlers, and its failures.
func (l *Link) Recorded(rows map[uuid.UUID]outboxsql.Undecided, settled []uuid.UUID, held map[uuid.UUID]wire.Outcome, failures int) {
	if l == nil {
		return
	}
	for _, id := range settled {
		row := rows[id]
		l.delay.record(row.Age)
		l.endTrace(outboxsql.TracedMessage{ID: id, Type: row.Type, CorrelationID: row.CorrelationID, Traceparent: row.Traceparent})
	}
	rejected := 0
	for id, outcome := range held {
		l.delay.record(rows[id].Age)
		if outcome.Verdict == message.Rejected {
			rejected++
		}
	}
	l.applied.add(len(settled) + len(held) - rejected)
	l.rejected.add(rejected)
	l.failures.add(failures)
}
