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
// record. One that is logged within a sampled span has its trace_id.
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

// LogTroubleTo has OpenTelemetry's own complaints, such as of a collector that
// is away, go to log. That is a setting of the whole process.
func LogTroubleTo(log *slog.Logger) {
	repeats := logutil.NewRepeats(log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { repeats.Warn("telemetry is being lost", "error", err) }))
	otel.SetLogger(logr.New(complaints{log}))
}

// complaints takes what OpenTelemetry says of a malformed setting. It leaves out
// the values that come with that, which may be a header's secret.
type complaints struct{ log *slog.Logger }

func (c complaints) Error(_ error, what string, _ ...any) {
	c.log.Warn("ignoring a malformed OTEL_ setting", "step", what)
}

func (complaints) Init(logr.RuntimeInfo)            {}
func (complaints) Enabled(int) bool                 { return false }
func (complaints) Info(int, string, ...any)         {}
func (c complaints) WithValues(...any) logr.LogSink { return c }
func (c complaints) WithName(string) logr.LogSink   { return c }
