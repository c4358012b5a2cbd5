package observe

import (
	"context"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/internal/logutil"
)

// NewLogger returns a logger that writes a line of text, or of JSON, for each
// record. A record logged within a sampled span has its trace_id.
func NewLogger(w io.Writer, level slog.Level, json bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if json {
		return slog.New(withTraceID{slog.NewJSONHandler(escape.JSON(w), options)})
	}
	return slog.New(withTraceID{slog.NewTextHandler(w, options)})
}

type withTraceID struct{ slog.Handler }

func (h withTraceID) Handle(ctx context.Context, r slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		r = r.Clone()
		r.AddAttrs(slog.String("trace_id", span.TraceID().String()))
	}
	return h.Handler.Handle(ctx, r)
}

func (h withTraceID) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withTraceID{h.Handler.WithAttrs(attrs)}
}

func (h withTraceID) WithGroup(name string) slog.Handler {
	return withTraceID{h.Handler.WithGroup(name)}
}

// LogErrorsTo sends OpenTelemetry's own errors, such as an unreachable collector,
// to log. It applies to the whole process.
func LogErrorsTo(log *slog.Logger) {
	repeats := logutil.NewRepeats(log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { repeats.Warn("telemetry is being lost", "error", err) }))
	otel.SetLogger(logr.New(errorSink{log}))
}

// errorSink logs OpenTelemetry's errors about malformed settings. It leaves out
// their values, which may be a header's secret.
type errorSink struct{ log *slog.Logger }

func (c errorSink) Error(_ error, what string, _ ...any) {
	c.log.Warn("ignoring a malformed OTEL_ setting", "step", what)
}

func (errorSink) Init(logr.RuntimeInfo)            {}
func (errorSink) Enabled(int) bool                 { return false }
func (errorSink) Info(int, string, ...any)         {}
func (c errorSink) WithValues(...any) logr.LogSink { return c }
func (c errorSink) WithName(string) logr.LogSink   { return c }
