package outbox_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestTwoSendersThatHearOneRejectionRestockOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(harness.RejectAll)
	s.StartSender()

	s.SendMany(s.StartSender(), 100, harness.Numbered)

	s.CheckBooks(0, 100)
}

func TestARejectionWaitsForAProcessThatHasItsHandler(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	stopSeller := s.StartSeller(harness.RejectAll)
	worker := s.Outbox()
	harness.Start(t, worker)
	s.Send(worker, harness.Numbered(1))
	harness.Await(t, s.Sender, "rejected closed", `SELECT state || ' ' || reason FROM amends.outbox`)
	stopSeller()

	s.StartSender()

	s.CheckBooks(0, 1)
}

func TestAnAppliedVerdictWaitsForItsSendersHandlerEvenBeforeThatHasRun(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	worker, app := s.Outbox(), s.Outbox()
	var heard atomic.Int64
	harness.Must(t, outbox.OnApplied(app, harness.Sale, func(_ context.Context, _ message.Tx, m outbox.Applied[harness.Order, *harness.Receipt]) error {
		heard.Add(int64(m.Result.N))
		return nil
	}))
	harness.Start(t, worker)
	s.Send(worker, harness.Numbered(1))
	s.Send(app, harness.Numbered(20))
	harness.Await(t, s.Sender, "applied", `SELECT string_agg(state, ' ') FROM amends.outbox`)

	harness.Start(t, app)

	s.CheckBooks(2, 0)
	if heard.Load() != 20 {
		t.Errorf("the handler heard %d", heard.Load())
	}
}

func TestAListenerAndATypesHandlerEachHearTheirOwnVerdicts(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(harness.RejectAll)
	out := s.Outbox()
	harness.Must(t, outbox.OnRejected(out, harness.Sale, harness.Restock))
	harness.Must(t, outbox.Listen(out, "returns", func(ctx context.Context, tx message.Tx, d outbox.Decision) error {
		return harness.Restock(ctx, tx, outbox.Rejected[harness.Order]{ID: d.ID, Reason: d.Reference + " " + d.Reason})
	}))
	harness.Start(t, out)

	s.Send(out, harness.Numbered(1))
	s.Send(out, harness.Numbered(2), outbox.ReplyTo("returns", "parcel-9"))

	s.CheckBooks(0, 2)
	harness.Expect(t, s.Sender, "closed,parcel-9 closed", `SELECT string_agg(reason, ',' ORDER BY reason) FROM restocks`)
}

func TestAFailingVerdictHandlerIsShownAndRetriedWhileOthersSettle(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	s.StartSeller(harness.RejectAll)
	out := s.Outbox()
	var fixed atomic.Bool
	harness.Must(t, outbox.OnRejected(out, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[harness.Order]) error {
		err := harness.Restock(ctx, tx, m)
		if m.Payload.N == 25 && !fixed.Load() {
			return &pq.Error{Code: "55P03", Message: "warehouse is locked"}
		}
		return err
	}))
	harness.Start(t, out)
	s.SendMany(out, 50, harness.Numbered)
	harness.Await(t, s.Sender, true,
		`SELECT count(*) = 1 AND bool_and(state = 'rejected' AND failures > 2 AND error LIKE '%warehouse is locked%') FROM amends.outbox`)
	harness.Expect(t, s.Sender, 49, `SELECT count(*) FROM restocks`)

	fixed.Store(true)

	s.CheckBooks(0, 50)
}

func TestAReplyThatMeetsALockedRowIsRecordedOnceItIsFree(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.StartSeller(nil)
	out := s.StartSender()
	s.Send(out, harness.Numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	s.Net.Lose(nil)
	// This is where a resend stands between its read and its write.
	resend := harness.Begin(t, s.Sender)
	_, err := resend.ExecContext(t.Context(), `SELECT FROM amends.outbox FOR UPDATE`)
	harness.Must(t, err)

	s.Net.Repeat(t, reply)
	s.Send(out, harness.Numbered(2))
	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM amends.history`)
	_, err = resend.ExecContext(t.Context(), `UPDATE amends.outbox SET attempt = attempt + 1, send_time = now()`)
	harness.Must(t, errors.Join(err, resend.Commit()))

	s.CheckBooks(2, 0)
}

func TestAReplyThatGivesUpOnALockIsRecordedWithoutAResend(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.StartSeller(nil)
	s.Send(s.StartSender(), harness.Numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	// This is where another process stands just before it commits its own replies.
	stalled := harness.Begin(t, s.Sender)
	_, err := stalled.ExecContext(t.Context(), `SELECT FROM amends.flows FOR UPDATE`)
	harness.Must(t, err)

	s.Net.Repeat(t, reply)
	harness.Await(t, s.Sender, 1, harness.LockWaits)
	harness.Await(t, s.Sender, 0, harness.LockWaits)
	harness.Must(t, stalled.Commit())

	s.CheckBooks(1, 0)
}

func TestSettledRowsStaySettledUnderConstantResends(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Millisecond})
	s.StartSeller(nil)
	s.StartSender()
	s.Resend()
	s.Resend()

	s.SendMany(s.StartSender(), 300, harness.Numbered)

	s.CheckBooks(300, 0)
}
