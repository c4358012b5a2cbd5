package telemetry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var reserve = message.Define[string, message.None]("Reserve")

// A watched is a Harness whose spans and metrics are kept. It resends nothing unasked.
type watched struct {
	*harness.Harness
	t      *testing.T
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
	traces trace.TracerProvider
	meters *sdkmetric.MeterProvider
	out    *outbox.Outbox
	in     *inbox.Inbox
}

func watch(t *testing.T) watched {
	t.Helper()
	t.Parallel()
	w := watched{Harness: harness.New(t, outbox.Consumer{ResendAfter: time.Hour}).Pair(), t: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	w.traces = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(w.spans))
	w.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.reader))
	log := testenv.Logger(t)
	w.out = outbox.New(w.Sender, w.Net, outbox.Config{Logger: log, TracerProvider: w.traces, MeterProvider: w.meters})
	w.in = inbox.New(w.Receiver, w.Net, inbox.Config{Consumer: harness.Consumer, Logger: log, TracerProvider: w.traces, MeterProvider: w.meters})
	return w
}

// await waits until the lines that read gives, sorted, are want.
func (w watched) await(read func() []string, want string) {
	w.t.Helper()
	var got string
	defer func() {
		if got != want {
			w.t.Logf("got:\n%s\nwant:\n%s", got, want)
		}
	}()
	testenv.Eventually(w.t, "the telemetry is as wanted", func() bool {
		got = strings.Join(slices.Sorted(slices.Values(read())), "\n")
		return got == want
	})
}

// counts gives each counter that has risen, and each histogram's count.
func (w watched) counts() (lines []string) {
	var all metricdata.ResourceMetrics
	harness.Must(w.t, w.reader.Collect(w.t.Context(), &all))
	note := func(name string, labels attribute.Set, n int) {
		if n > 0 {
			lines = append(lines, fmt.Sprintf("%s %s %d", name, labels.Encoded(attribute.DefaultEncoder()), n))
		}
	}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				note(m.Name, p.Attributes, int(p.Value))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				note(m.Name, p.Attributes, int(p.Count))
			}
		}
	}
	return lines
}

// outline gives each span with its parent, and what it says of its outcome.
func (w watched) outline() (lines []string) {
	ended := w.spans.Ended()
	names := map[trace.SpanID]string{{}: "root"}
	for _, s := range ended {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	for _, s := range ended {
		words := []string{names[s.Parent().SpanID()], ">", s.Name()}
		for _, a := range s.Attributes() {
			if slices.Contains([]attribute.Key{"amends.verdict", "amends.attempt", "amends.duplicate", "error.type"}, a.Key) {
				words = append(words, fmt.Sprintf("%s=%v", strings.TrimPrefix(string(a.Key), "amends."), a.Value.AsInterface()))
			}
		}
		lines = append(lines, strings.TrimSpace(strings.Join(append(words, s.Status().Description), " ")))
	}
	return lines
}

func TestAFailureAResendAndADuplicateStayInTheMessagesTrace(t *testing.T) {
	w := watch(t)
	harness.Must(t, inbox.Handle(w.in, reserve, func(ctx context.Context, _ message.Tx, m inbox.Message[string]) (message.None, error) {
		if m.Attempt == 1 {
			return nil, errors.New("not yet")
		}
		_, span := w.traces.Tracer("test").Start(ctx, "work")
		span.End()
		return nil, nil
	}))
	harness.Start(t, w.in)
	harness.Start(t, w.out)
	w.Send(w.out, reserve.New("a"))
	w.Drained()
	w.Net.Repeat(t, w.Net.Await(t, 2, harness.IsFrame)[1])

	w.await(w.outline, `process shop > work
root > send shop
send shop > process shop error.type=failure not yet
send shop > process shop verdict=applied attempt=2
send shop > process shop verdict=applied attempt=2 duplicate=true
send shop > settle shop verdict=applied`)
	w.await(w.counts, `amends.duplicates consumer=shop,type=Reserve 1
amends.failures consumer=shop 1
amends.handled consumer=shop,outcome=applied,type=Reserve 1
amends.handled consumer=shop,outcome=failed,type=Reserve 1
amends.handler.duration consumer=shop,type=Reserve 2
amends.resends consumer=shop 1
amends.sends consumer=shop 2
amends.verdict.delay consumer=shop 1
amends.verdicts consumer=shop,verdict=applied 1`)
}

func TestATypeWithNoHandlerIsNeverALabel(t *testing.T) {
	w := watch(t)
	harness.Start(t, w.in)
	harness.Start(t, w.out)
	w.Send(w.out, message.Message{Type: "Stranger1"})
	w.Send(w.out, message.Message{Type: "Stranger2"}, outbox.Deadline(time.Unix(1, 0)))
	harness.Must(t, w.Net.Transport.Publish(t.Context(), message.Channel{Name: "amends.shop.send", Mode: message.PubSub}, [][]byte{[]byte("junk")}))

	w.await(func() []string {
		return slices.DeleteFunc(w.counts(), func(line string) bool { return strings.Contains(line, "sends consumer=shop ") })
	}, `amends.handled consumer=shop,outcome=rejected,type=(revoke) 1
amends.ignored_frames consumer=shop,reason=garbage 1
amends.ignored_frames consumer=shop,reason=unknown_type 1
amends.verdict.delay consumer=shop 1
amends.verdicts consumer=shop,verdict=rejected 1`)
}

func TestASagaIsOneTrace(t *testing.T) {
	w := watch(t)
	harness.Must(t, inbox.Handle(w.in, reserve, func(context.Context, message.Tx, inbox.Message[string]) (message.None, error) { return nil, nil }))
	engine := saga.New(w.Sender, saga.Config{Outbox: w.out, Logger: testenv.Logger(t), TracerProvider: w.traces, MeterProvider: w.meters})
	checkout, err := saga.Register(t.Context(), engine, saga.Steps[string]{Name: "checkout", Steps: []saga.Step[string]{
		{Name: "reserve", Do: saga.Remote(harness.Consumer, reserve, func(s string) string { return s }, nil)},
		{Name: "pay", Do: saga.Call(func(context.Context, saga.Attempt, *string) error { return nil })},
	}})
	harness.Must(t, err)
	harness.Start(t, w.in)
	harness.Start(t, w.out)
	harness.Start(t, engine)
	harness.InTx(t, w.Sender, func(tx *sql.Tx) error {
		_, err := checkout.Start(t.Context(), tx, "a", "a")
		return err
	})

	// A remote step runs twice: to send, and to hear the verdict.
	w.await(w.outline, `checkout reserve > send shop
root > start checkout
send shop > process shop verdict=applied
send shop > settle shop verdict=applied
start checkout > checkout pay
start checkout > checkout reserve
start checkout > checkout reserve`)
	w.await(func() []string {
		return slices.DeleteFunc(w.counts(), func(line string) bool { return !strings.Contains(line, "saga=") })
	}, `amends.saga.step.duration saga=checkout 3
amends.sagas.finished saga=checkout,status=completed 1`)
}
