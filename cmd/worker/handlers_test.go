package main

import (
	"context"
	"errors"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestAnOnAppliedHandlerIsAwaitedUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	d := operator{t: t, db: r.Sender}
	sale := message.Define[int, int]("Sale")
	app := r.Outbox()
	harness.Must(t, outbox.OnApplied(app, sale, func(context.Context, message.Tx, outbox.Applied[int, int]) error { return nil }))
	harness.Start(t, app)()
	d.prints("status --json", `"applied_handlers":[{"type":"Sale","waiting":0}]`)
	d.prints("messages resolve "+d.put(`state = 'dead'`)+" --verdict applied --force", "Resolved 1 message.")
	listened := d.put(`state = 'applied', listener = '@operator'`)
	harness.Exec(t, r.Sender, `
		INSERT INTO amends.outbox (consumer, type, payload, state, due_time)
		SELECT 'shop', 'Sale', '1', 'applied', now() - interval '10 minutes' FROM generate_series(1, 1200)`)
	r.Send(app, sale.New(1))
	d.prints("status", "(onapplied): The OnApplied handler of Sale has 1201 verdicts", "worker handlers remove Sale")
	d.fails("handlers remove Sail", "none is stored")

	d.prints("handlers remove Sale --operator ops", "Settled 1201 waiting verdicts")

	in := r.Inbox()
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (int, error) { return 0, nil }))
	harness.Start(t, in)
	harness.Start(t, r.Outbox())
	harness.Exec(t, r.Sender, `SELECT amends.send('shop', 'Sale', '2')`)
	harness.Await(t, r.Sender, listened, `SELECT string_agg(message_id::text, ' ') FROM amends.outbox`)
	harness.Expect(t, r.Sender, "1 1201", `
		SELECT count(*) FILTER (WHERE kind = 'handler') || ' ' || count(*) FILTER (WHERE verb = 'dismiss')
		FROM amends.actions WHERE operator = 'ops'`)
	d.fails("handlers remove Sale", "none is stored")
}

func TestOnlyAReplysCodeSaysThatAMessageIsBelowTheHorizon(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{MaxFailures: 1})
	d := operator{t: t, db: r.Sender}
	sale := message.Define[int, int]("Sale")
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (int, error) {
		return 0, errors.New("the report is below its purge horizon")
	}))
	harness.Start(t, in)
	harness.Start(t, out)
	const dead = `SELECT count(*) FROM amends.outbox WHERE state = 'dead'`
	failed := r.Send(out, sale.New(1)).String()
	harness.Await(t, r.Sender, 1, dead)
	harness.Exec(t, r.Receiver, `
		INSERT INTO amends.sources (consumer, source, oldest, horizon) VALUES ('shop', $1, '2999-01-01', '2999-01-01')
		ON CONFLICT (consumer, source) DO UPDATE SET horizon = excluded.horizon`,
		harness.Value[string](t, r.Sender, `SELECT source FROM amends.identity`))
	purged := r.Send(out, sale.New(2)).String()
	harness.Await(t, r.Sender, 2, dead)

	d.prints("status", "worker messages resolve "+purged)
	d.fails("messages resolve "+failed+" --verdict applied", "revoke it")
	d.prints("messages resolve "+purged+" --verdict applied", "Resolved 1 message.")
}
