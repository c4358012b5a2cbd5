// Package telemetry is the library's spans and metrics, as docs/telemetry.md
// lists them, on OpenTelemetry's API alone.
//
// With no providers its constructors return nil, and every method of a nil
// value does nothing. A metric's labels are only ever names that were declared
// or registered, never text from a frame or a row.
package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/amends/amends"

// Bucket bounds, in seconds.
var (
	handlerBounds = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	delayBounds   = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}
)

// A Kit is one component's providers.
type Kit struct {
	tracer trace.Tracer // nil without traces
	meter  metric.Meter
}

// New returns a Kit for providers of which either or both may be nil.
func New(traces trace.TracerProvider, meters metric.MeterProvider) *Kit {
	if traces == nil && meters == nil {
		return nil
	}
	k := &Kit{meter: noop.Meter{}}
	if traces != nil {
		k.tracer = traces.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
	}
	if meters != nil {
		k.meter = meters.Meter(scope)
	}
	return k
}

func (k *Kit) traces() bool { return k != nil && k.tracer != nil }

// A counter is one series, its labels worked out beforehand.
type counter struct {
	metric.Int64Counter
	labels []metric.AddOption
}

// counter returns a series that starts at zero, so that its first rise shows.
func (k *Kit) counter(name, help string, labels ...attribute.KeyValue) counter {
	// An error is about the name, and comes with an instrument that works.
	instrument, _ := k.meter.Int64Counter(name, metric.WithDescription(help))
	c := counter{instrument, []metric.AddOption{metric.WithAttributes(labels...)}}
	c.Add(context.Background(), 0, c.labels...)
	return c
}

func (c counter) add(n int) {
	if n > 0 {
		c.Add(context.Background(), int64(n), c.labels...)
	}
}

// A histogram is one series of durations.
type histogram struct {
	metric.Float64Histogram
	labels []metric.RecordOption
}

func (k *Kit) histogram(name, help string, bounds []float64, labels ...attribute.KeyValue) histogram {
	instrument, _ := k.meter.Float64Histogram(name,
		metric.WithDescription(help), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...))
	return histogram{instrument, []metric.RecordOption{metric.WithAttributes(labels...)}}
}

func (h histogram) record(seconds float64) { h.Record(context.Background(), seconds, h.labels...) }
