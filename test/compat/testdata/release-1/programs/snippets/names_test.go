package snippets

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/jmoiron/sqlx"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/sql/schema"
)

// The functions here only have to compile. They use the names that the docs show
// in prose, and that no snippet uses.

func _(tracers trace.TracerProvider, meters metric.MeterProvider, log *slog.Logger, out *outbox.Outbox, in *inbox.Inbox) {
	_ = outbox.Config{Logger: log, TracerProvider: tracers, MeterProvider: meters, Unprepared: true}
	_ = inbox.Config{
		Consumer: "sell", Mode: message.Streams, Format: message.Bare, SendChannel: "send", ReplyChannel: "reply",
		Logger: log, TracerProvider: tracers, MeterProvider: meters, Unprepared: true,
	}
	_ = saga.Config{
		Outbox: out, Inbox: in, Concurrency: 4, Calls: 4, Lease: time.Minute,
		Logger: log, TracerProvider: tracers, MeterProvider: meters, Unprepared: true,
	}
	_ = jobs.Config{Resend: "1s", Purge: "10m", InboxRetention: time.Hour, HistoryRetention: time.Hour, Logger: log, Unprepared: true}
	_ = outbox.Consumer{
		Name: "sell", Mode: message.PubSub, Format: message.CloudEvents, BareType: Sale.Name(), SendChannel: "send", ReplyChannel: "reply",
		ResendAfter: time.Second, RetryAfter: time.Second, MaxFailures: 3,
	}
}

func _(ctx context.Context, db *sql.DB, tx *sqlx.Tx, out *outbox.Outbox, in *inbox.Inbox, m inbox.Message[Order], handler http.Handler) error {
	var _ message.Tx = tx
	var _ message.Transport = (*redispub.Transport)(nil)
	var _ http.Handler = amendshttp.Correlate(handler)
	_ = inbox.Outcome[Receipt]{Result: Receipt{}, Err: inbox.Reject("sold out")}
	if reason, rejected := inbox.Rejection(inbox.Reject("sold out")); rejected {
		return errors.New(reason)
	}
	_, sending := out.Send(m.Context(ctx), tx, "sell", Sale.New(order), outbox.Origin(ctx))
	_, purging := jobs.Purge(ctx, db, jobs.Config{})
	return errors.Join(sending, purging, jobs.Drain(ctx, db, out, jobs.DrainConfig{}),
		out.Ready(), in.Ready(), schema.ErrTooNew, schema.ErrTooOld)
}

func _(ctx context.Context, tx *sql.Tx, engine *saga.Engine, w *sagatest.World) error {
	retry := saga.Retry{Attempts: 3, After: time.Second, MaxWait: time.Minute}
	events := []saga.Event{saga.Correlate(Placed, func(o Order) string { return o.Product })}
	steps := saga.Steps[Order]{
		Name: "order", Version: 2, Events: events, Retry: retry, Deadline: time.Hour, StrictUndo: true,
		Steps: []saga.Step[Order]{{
			Name: "wait", Do: saga.Await(Placed, func(*Order, Order) error { return nil }),
			Pivot: true, Retry: retry, UndoRetry: retry, Timeout: time.Minute, UndoTimeout: time.Minute,
		}},
	}
	act := func(_ context.Context, turn *saga.Turn[Order]) error {
		var _ message.Tx = turn.Tx
		turn.Send("sell", Sale.New(*turn.Data))
		turn.Publish(Placed.New(*turn.Data))
		turn.Revoke(Sale.Name())
		turn.SetTimer("reminder", time.Now())
		turn.CancelTimer("reminder")
		turn.Goto("done")
		return nil
	}
	_ = saga.Machine[Order]{Name: "order", Version: 2, Events: events, Retry: retry, States: []saga.State[Order]{{
		Name: "waiting", Status: saga.Compensating, Enter: act,
		On: []saga.Transition[Order]{
			saga.On(Placed, func(context.Context, *saga.Turn[Order], Order) error { return nil }).To("waiting", "done"),
			saga.OnTimer("reminder", act), saga.OnTimeout(time.Minute, act), saga.OnCancel(act),
		},
	}}}
	w.PublishAfter(time.Minute, Placed.New(order))

	_, checking := saga.Check(steps)
	_, listing := engine.List(ctx, saga.Filter{Name: "order", Status: saga.Stuck})
	_, lookingUp := engine.Lookup(ctx, "order", "order-1")
	return errors.Join(checking, listing, lookingUp, engine.Ready(), saga.ErrTooLate,
		engine.Cancel(ctx, tx, "order", "order-1", "changed plans"), engine.Deliver(ctx, tx, Placed.New(order)))
}
