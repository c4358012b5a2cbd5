package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/amends/amends/internal/cli/observe"
	"github.com/amends/amends/internal/loop"
)

// scrapeGap is far shorter than is usual, so that a short drain is scraped too.
const scrapeGap = time.Second

func init() {
	for _, c := range []struct {
		name, about string
		traced      float64
	}{
		{"amends-metrics", "amends with its metrics scraped every second", 0},
		{"amends-sampled", "the same, with a tenth of the orders traced", 0.1},
		{"amends-traced", "the same, with every order traced", 1},
	} {
		shops.add(contestant{name: c.name, about: c.about, role: baseline},
			func(t *trial) (shop, error) { return openObserved(t, c.traced) })
	}
}

// observed is amends with the commands' own telemetry.
type observed struct {
	*amendsShop
	telemetry observe.Telemetry
}

func openObserved(t *trial, traced float64) (shop, error) {
	config := observe.Config{Service: "bench", Log: logger}
	var spans atomic.Int64
	if traced > 0 {
		collector := httptest.NewServer(countSpans(&spans))
		t.atEnd(func() {
			collector.Close()
			// Dropped spans would flatter the result. Each order has three.
			fmt.Fprintf(&t.notes, "the collector got %d spans, of about %.0f\n", spans.Load(), 3*traced*float64(t.size))
		})
		config.Collector, config.Sampler = collector.URL+"/v1/traces", sdktrace.ParentBased(sdktrace.TraceIDRatioBased(traced))
	}
	telemetry, err := observe.Open(config)
	if err != nil {
		return nil, err
	}
	t.atEnd(telemetry.Close)
	a, err := openAmendsWith(t, telemetry, (*amendsShop).handleBatches)
	return observed{a, telemetry}, err
}

// countSpans is a collector that decodes nothing, as its CPU is counted too.
func countSpans(spans *atomic.Int64) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		n, _ := io.ReadFull(r.Body, body) // A short body shows as missing spans.
		spans.Add(int64(bytes.Count(body[:n], []byte("messaging.message.id"))))
	}
}

func (o observed) start() error {
	gauges, err := o.telemetry.Gauges(o.reserveDB, o.reserve.Ready, o.reserve.Delivering)
	if err != nil {
		return err
	}
	o.trial.spawn(gauges.Run)
	o.trial.spawn(func(ctx context.Context) error {
		for loop.Sleep(ctx, scrapeGap) {
			o.telemetry.Metrics.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
		}
		return nil
	})
	return o.amendsShop.start()
}
