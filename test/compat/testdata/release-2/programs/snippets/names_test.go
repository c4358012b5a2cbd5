package snippets

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends"
	"github.com/amends/amends/admin"
	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/sql/schema"
)

// The functions here only have to compile. They use the names that the docs show
// in prose, and that no snippet uses.

func _(middleware message.Middleware, tracers trace.TracerProvider, meters metric.MeterProvider) {
	_ = amends.Config{
		Mode: message.Streams, Resend: "1s", Purge: amends.Off, Isolation: sql.LevelSerializable, ShutdownTimeout: time.Second,
		ManualSagaEvents: true, SagaConcurrency: 4, SagaCalls: 4, SagaLease: time.Minute,
		OnFailure: func(context.Context, outbox.Failure) {}, OnStuck: func(context.Context, saga.StuckSaga) {},
		Middleware: middleware, TracerProvider: tracers, MeterProvider: meters, Prepared: true,
	}
	_ = outbox.Config{HandlerTimeout: time.Minute, Prepared: true}
	_ = inbox.Config{Prepared: true}
	_ = saga.Config{Prepared: true}
	_ = sagatest.Config{Middleware: middleware}
}

func _(ctx context.Context, client *amends.Client, tx *sql.Tx, id uuid.UUID, l net.Listener, handler http.Handler) error {
	db, err := amends.OpenPostgres("", amends.PoolSize(10), amends.IOTimeout(time.Minute))
	_ = amends.IsOutage(err) || amends.IsContention(err)
	_ = admin.New(db, admin.Config{})
	_ = amends.Schedule{CatchUp: true}
	_, publishing := client.Publish(ctx, tx, Sale.New(order))
	_, printing := schema.SQL(4)
	return errors.Join(publishing, printing, client.Revoke(ctx, tx, id), client.Declare(ctx), client.Ready(), client.Delivering(),
		amends.ErrInDoubt, &outbox.RejectedError{Reason: "sold out"}, amendshttp.Serve(ctx, l, handler, slog.Default()),
		outbox.OnRejected(client.Outbox, Sale, nil, outbox.Timeout(time.Second), outbox.Concurrency(1)),
		outbox.OnApplied(client.Outbox, Sale, nil, outbox.Concurrency(1)),
		outbox.Listen(client.Outbox, "exchanges", nil, outbox.Concurrency(1)))
}

func _(m inbox.Message[Order]) (map[string]string, time.Time) { return m.Headers, m.Tick() }

func _() error {
	enter := func(_ context.Context, turn *saga.Turn[Order]) error {
		turn.SendLabeled(turn.Label, "sell", Sale.New(*turn.Data))
		turn.Stay()
		return nil
	}
	_ = saga.Machine[Order]{MaxChain: 10, States: []saga.State[Order]{{Enter: enter, Next: []string{"done"}}}}
	return errors.Join(saga.RetryAfter(time.Second), saga.GiveUp(saga.ErrStuck))
}

func _(t *testing.T, consumer *amendstest.Consumer, sender *amendstest.Sender, middleware message.Middleware, transport message.Transport) {
	consumer.Middleware, consumer.Headers, consumer.Tick = middleware, map[string]string{"tenant": "acme"}, time.Now()
	sender.Middleware = middleware
	var _ amendstest.Sent = sender.Tick("nightly-report", time.Now())
	amendstest.CheckTransport(t, message.PubSub, func(*testing.T) message.Transport { return transport })
}
