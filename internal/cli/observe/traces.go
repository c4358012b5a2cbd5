package observe

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// spanQueue holds the spans of several full batches, which end all at once. The
// SDK's own default would drop some.
const spanQueue = 16384

// Collector returns the URL for spans that the OTEL_ settings give, or "" if
// they give none. The exporter reads the rest of them itself, but would fall
// back on localhost for an endpoint that is missing or malformed.
func Collector(getenv func(string) string) (string, error) {
	// first returns the first of these settings that has a value.
	first := func(names ...string) (name, value string) {
		for _, name = range names {
			value = strings.TrimSpace(getenv(name))
			if value != "" {
				break
			}
		}
		return name, value
	}
	const base = "OTEL_EXPORTER_OTLP_ENDPOINT"
	_, disabled := first("OTEL_SDK_DISABLED")
	_, exporter := first("OTEL_TRACES_EXPORTER")
	protocolName, protocol := first("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
	name, endpoint := first("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", base)

	u, err := url.Parse(endpoint)
	exporter, protocol = strings.ToLower(exporter), strings.ToLower(protocol)
	switch {
	case endpoint == "" || exporter == "none" || strings.EqualFold(disabled, "true"):
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", errors.New("OTEL_TRACES_EXPORTER: want otlp or none")
	case protocol != "" && protocol != "http/protobuf" && protocol != "http/json":
		return "", fmt.Errorf("%s: want http/protobuf or http/json, which a collector takes on port 4318", protocolName)
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", fmt.Errorf("%s: want a URL such as http://collector:4318", name)
	case name == base:
		u = u.JoinPath("v1/traces")
	case u.Path == "":
		u.Path = "/"
	}
	return u.String(), nil
}

func newTracerProvider(config Config) (*sdktrace.TracerProvider, error) {
	ctx := context.Background()
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(config.Collector))
	if err != nil {
		return nil, err
	}
	process, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName(config.Service), semconv.ServiceVersion(config.Version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		config.Log.Warn("ignoring part of OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	var batching []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(spanQueue))
	}
	return sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter, batching...), sdktrace.WithResource(process), sdktrace.WithSampler(config.Sampler)), nil
}
