package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

var refund = message.Define[harness.Order, message.None]("Refund")

// onVerdict is a verdict handler of any form.
type onVerdict func(ctx context.Context, tx message.Tx, n int) error

// A verdictForm is one way to register a verdict handler.
type verdictForm struct {
	name    string
	verdict message.Verdict
	send    []outbox.Option
	on      func(*outbox.Outbox, onVerdict, ...outbox.HandlerOption) error
}

var verdictForms = []verdictForm{
	{"OnRejected", message.Rejected, nil, func(out *outbox.Outbox, handle onVerdict, options ...outbox.HandlerOption) error {
		return outbox.OnRejected(out, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[harness.Order]) error {
			return handle(ctx, tx, m.Payload.N)
		}, options...)
	}},
	{"OnApplied", message.Applied, nil, func(out *outbox.Outbox, handle onVerdict, options ...outbox.HandlerOption) error {
		return outbox.OnApplied(out, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Applied[harness.Order, *harness.Receipt]) error {
			return handle(ctx, tx, m.Payload.N)
		}, options...)
	}},
	{"Listen", message.Applied, []outbox.Option{outbox.ReplyTo("desk", "")}, func(out *outbox.Outbox, handle onVerdict, options ...outbox.HandlerOption) error {
		return outbox.Listen(out, "desk", func(ctx context.Context, tx message.Tx, d outbox.Decision) error {
			var n int
			if _, err := fmt.Sscanf(string(d.Payload), `{"N":%d}`, &n); err != nil {
				return err
			}
			return handle(ctx, tx, n)
		}, options...)
	}},
}

func forEachVerdictForm(t *testing.T, test func(*testing.T, shop, verdictForm)) {
	t.Parallel()
	for _, form := range verdictForms {
		t.Run(form.name, func(t *testing.T) {
			t.Parallel()
			test(t, newShop(t, outbox.Consumer{}), form)
		})
	}
}

// storeVerdicts leaves n messages in the outbox, each with a stored verdict.
func (s shop) storeVerdicts(verdict message.Verdict, n int, build func(int) message.Message, options ...outbox.Option) {
	s.t.Helper()
	// They are delayed, so that no running relay sends them first.
	s.SendMany(s.Outbox(), n, build, append([]outbox.Option{outbox.NotBefore(time.Now().Add(time.Hour))}, options...)...)
	harness.Exec(s.t, s.Sender, `
		UPDATE amends.outbox SET state = $1, update_time = now(), due_time = now() - interval '1 second' + id * interval '1 microsecond'
		WHERE state = 'pending'`, verdict)
}

func noteVerdict(ctx context.Context, tx message.Tx, n int) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO restocks (n, reason) VALUES ($1, current_setting('app.tenant', true))`, n)
	return err
}

// settledOnce waits for the outbox to empty, and checks that n verdicts each had one effect.
func (s shop) settledOnce(n int) {
	s.t.Helper()
	s.Drained()
	harness.Expect(s.t, s.Sender, fmt.Sprint(n, n), `SELECT count(*) || ' ' || count(DISTINCT n) FROM restocks`)
}

func TestAVerdictHandlerNeverSeesAnothersTenantOrRole(t *testing.T) {
	forEachVerdictForm(t, func(t *testing.T, s shop, form verdictForm) {
		out := s.Outbox()
		harness.Must(t, form.on(out, func(ctx context.Context, tx message.Tx, n int) error {
			if n%2 == 1 {
				return noteVerdict(ctx, tx, n)
			}
			_, err := tx.ExecContext(ctx, `SELECT set_config('app.tenant', $1, true)`, strconv.Itoa(n))
			if err == nil {
				err = noteVerdict(ctx, tx, n)
			}
			if err == nil && n >= 100 {
				// This role may write nothing.
				_, err = tx.ExecContext(ctx, `SET LOCAL ROLE pg_monitor`)
			}
			return err
		}))
		harness.Exec(t, s.Sender, `ALTER TABLE restocks ADD COLUMN tx xid8 DEFAULT pg_current_xact_id()`)
		harness.Start(t, out)

		s.storeVerdicts(form.verdict, 100, harness.Numbered, form.send...)
		s.settledOnce(100)
		s.storeVerdicts(form.verdict, 10, func(i int) message.Message { return harness.Numbered(100 + i) }, form.send...)

		s.settledOnce(110)
		harness.Expect(t, s.Sender, 110, `SELECT count(DISTINCT tx) FROM restocks`)
		harness.Expect(t, s.Sender, 0, `SELECT count(*) FROM restocks WHERE coalesce(reason, '') <> CASE n % 2 WHEN 0 THEN n::text ELSE '' END`)
		harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
	})
}

func TestVerdictsThatWaitOnALockDelayNoOtherType(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	pool, err := sql.Open("postgres", s.SenderURL)
	harness.Must(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	pool.SetMaxOpenConns(8)
	out := outbox.New(pool, s.Net, outbox.Config{Logger: testenv.Logger(t), HandlerTimeout: time.Hour})
	harness.Must(t, outbox.OnRejected(out, harness.Sale, harness.Restock))
	harness.Must(t, outbox.OnRejected(out, refund, func(context.Context, message.Tx, outbox.Rejected[harness.Order]) error { return nil }))
	harness.Start(t, out)
	holder := harness.Begin(t, s.Sender)
	_, err = holder.ExecContext(t.Context(), `LOCK restocks`)
	harness.Must(t, err)
	s.storeVerdicts(message.Rejected, 64, harness.Numbered)
	harness.Await(t, s.Sender, 2, harness.LockWaits)

	s.storeVerdicts(message.Rejected, 10, func(i int) message.Message { return refund.New(harness.Order{N: i}) })

	harness.Await(t, s.Sender, 10, `SELECT count(*) FROM amends.history WHERE type = 'Refund'`)
	harness.Expect(t, s.Sender, 2, harness.LockWaits)
	harness.Must(t, holder.Commit())
	s.settledOnce(64)
}

func TestAStopKeepsFinishedVerdictsAndStartsNoMore(t *testing.T) {
	forEachVerdictForm(t, func(t *testing.T, s shop, form verdictForm) {
		out, g := outbox.New(s.Sender, s.Net, outbox.Config{Logger: testenv.Logger(t), ShutdownTimeout: time.Hour}), harness.NewGate(t)
		harness.Must(t, form.on(out, func(ctx context.Context, tx message.Tx, n int) error {
			if n >= 20 {
				g.Pass()
			}
			return noteVerdict(ctx, tx, n)
		}, outbox.Concurrency(3), outbox.Timeout(time.Hour)))
		s.storeVerdicts(form.verdict, 64, harness.Numbered, form.send...)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		done := make(chan error, 1)
		go func() { done <- out.Run(ctx) }()
		g.Await(t, 3)
		harness.Expect(t, s.Sender, 20, `SELECT count(*) FROM amends.history`)

		stop()
		g.Open()

		harness.Must(t, <-done)
		harness.Expect(t, s.Sender, 23, `SELECT count(*) FROM amends.history`)
		harness.Expect(t, s.Sender, 23, `SELECT count(*) FROM restocks`)
		if started := len(g.Reached); started != 3 {
			t.Errorf("%d handlers reached the gate, with a concurrency of 3", started)
		}
	})
}

func TestAVerdictHandlerThatBlocksForEverFailsAtItsTimeout(t *testing.T) {
	testenv.Slow(t)
	forEachVerdictForm(t, func(t *testing.T, s shop, form verdictForm) {
		out := outbox.New(s.Sender, s.Net, outbox.Config{Logger: testenv.Logger(t), HandlerTimeout: time.Hour})
		harness.Must(t, form.on(out, func(ctx context.Context, tx message.Tx, n int) error {
			err := noteVerdict(ctx, tx, n)
			if n == 0 {
				<-t.Context().Done()
			}
			return err
		}, outbox.Concurrency(1), outbox.Timeout(time.Second)))
		s.storeVerdicts(form.verdict, 16, harness.Numbered, form.send...)

		stop := harness.Start(t, out)

		harness.Await(t, s.Sender, true, `SELECT count(*) = 1 AND bool_and(failures > 0 AND error LIKE '%timed out after 1s%') FROM amends.outbox`)
		stop()
		harness.Expect(t, s.Sender, "15 1", `SELECT count(*) || ' ' || min(n) FROM restocks`)
	})
}

func TestTheVerdictsOfOneKeyAreHandledInOrder(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	harness.Exec(t, s.Sender, `ALTER TABLE restocks ADD COLUMN position serial`)
	g := harness.NewGate(t)
	for range 2 {
		out := s.Outbox()
		harness.Must(t, outbox.OnRejected(out, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[harness.Order]) error {
			if m.Payload.N == 0 {
				g.Pass()
			}
			return harness.Restock(ctx, tx, m)
		}, outbox.Timeout(time.Hour)))
		harness.Start(t, out)
	}
	s.storeVerdicts(message.Rejected, 20, harness.Numbered, outbox.Key("k"))
	g.Await(t, 1)

	s.storeVerdicts(message.Rejected, 1, func(int) message.Message { return harness.Numbered(-1) }, outbox.Key("other"))
	harness.Await(t, s.Sender, true, `SELECT count(*) > 0 FROM restocks WHERE n = -1`)
	g.Open()

	s.settledOnce(21)
	harness.Expect(t, s.Sender, 0, `SELECT count(*) FROM restocks WHERE position <> n + 2`)
}

func TestABacklogOfVerdictsSettlesOnceAcrossProcesses(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.storeVerdicts(message.Rejected, 600, harness.Numbered)

	s.StartSender()
	s.StartSender()

	s.settledOnce(600)
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
}

func TestOnAppliedRunsOnceWhoeverSentTheMessage(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	worker, app := s.Outbox(), s.Outbox()
	harness.Must(t, outbox.OnApplied(app, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Applied[harness.Order, *harness.Receipt]) error {
		return noteVerdict(ctx, tx, m.Result.N)
	}))
	stopApp := harness.Start(t, app)
	stopApp()
	harness.Start(t, worker)

	s.Send(worker, harness.Numbered(1))
	harness.Exec(t, s.Sender, `SELECT amends.send('shop', 'Sale', '{"N":2}')`)

	harness.Await(t, s.Sender, 0, `SELECT count(*) FROM amends.outbox WHERE state = 'pending'`)
	harness.Expect(t, s.Sender, 2, `SELECT count(*) FROM amends.outbox WHERE state = 'applied'`)
	harness.Start(t, app)
	s.settledOnce(2)
}
