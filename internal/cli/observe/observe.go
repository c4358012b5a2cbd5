// Package observe exports a command's telemetry: metrics for Prometheus to
// scrape, and spans to the collector that the OTEL_ settings name. With no
// collector it makes no spans and no connection.
package observe

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTime is how long a collector can delay a command's exit.
const flushTime = time.Second

// Config describes a process.
type Config struct {
	// Service is its name, unless OTEL_SERVICE_NAME gives another.
	Service, Version string
	// Collector is the URL that takes its spans, or "" for no spans.
	Collector string
	// Sampler, if set, takes the place of OTEL_TRACES_SAMPLER.
	Sampler sdktrace.Sampler
	Log     *slog.Logger
}

// Telemetry is one process's providers.
type Telemetry struct {
	// Traces is nil without a collector.
	Traces trace.TracerProvider
	Meters metric.MeterProvider
	// Metrics answers a Prometheus scrape.
	Metrics http.Handler

	log   *slog.Logger
	flush func(context.Context) error
}

// Open does no I/O.
func Open(config Config) (Telemetry, error) {
	registry := prometheus.NewRegistry()
	reader, err := otelprometheus.New(
		otelprometheus.WithRegisterer(registry), otelprometheus.WithoutTargetInfo(), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return Telemetry{}, fmt.Errorf("setting up metrics: %w", err)
	}
	t := Telemetry{
		Meters:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter)),
		Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		log:     config.Log,
	}
	if config.Collector != "" {
		traces, err := newTracerProvider(config)
		if err != nil {
			return Telemetry{}, fmt.Errorf("setting up traces: %w", err)
		}
		t.Traces, t.flush = traces, traces.Shutdown
	}
	return t, nil
}

// Trace gives each of h's requests a span, as a child of the caller's span if there is one.
func (t Telemetry) Trace(h http.Handler) http.Handler {
	if t.Traces == nil {
		return h
	}
	return otelhttp.NewHandler(h, "", otelhttp.WithTracerProvider(t.Traces),
		otelhttp.WithPropagators(propagation.TraceContext{}), otelhttp.WithMeterProvider(noop.NewMeterProvider()))
}

// Close exports the spans that are still waiting.
func (t Telemetry) Close() {
	if t.flush == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := t.flush(ctx); err != nil {
		t.log.Warn("the last spans were not exported", "error", err)
	}
}
