package scenario

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func rejectAll(context.Context, message.Tx, inbox.Message[order]) error {
	return inbox.Reject("closed")
}

func TestTwoSendersThatHearOneRejectionRestockOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(rejectAll)
	s.sender()

	s.SendMany(s.sender(), 100, numbered)

	s.books(0, 100)
}

func TestARejectionWaitsForAProcessThatHasItsHandler(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	stopSeller := s.seller(rejectAll)
	worker := s.Outbox()
	harness.Start(t, worker)
	s.Send(worker, numbered(1))
	harness.Await(t, s.Sender, "rejected closed", `SELECT state || ' ' || reason FROM amends.outbox`)
	stopSeller()

	s.sender()

	s.books(0, 1)
}

func TestAnAppliedVerdictWaitsForItsSendersHandlerEvenBeforeThatHasRun(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	worker, app := s.Outbox(), s.Outbox()
	var heard atomic.Int64
	harness.Must(t, outbox.OnApplied(app, sale, func(_ context.Context, _ message.Tx, m outbox.Applied[order, *receipt]) error {
		heard.Add(int64(m.Result.N))
		return nil
	}))
	harness.Start(t, worker)
	s.Send(worker, numbered(1))
	s.Send(app, numbered(20))
	harness.Await(t, s.Sender, "applied", `SELECT string_agg(state, ' ') FROM amends.outbox`)

	harness.Start(t, app)

	s.books(2, 0)
	if heard.Load() != 20 {
		t.Errorf("the handler heard %d", heard.Load())
	}
}

func TestAListenerAndATypesHandlerEachHearTheirOwnVerdicts(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(rejectAll)
	out := s.Outbox()
	harness.Must(t, outbox.OnRejected(out, sale, restock))
	harness.Must(t, outbox.Listen(out, "returns", func(ctx context.Context, tx message.Tx, d outbox.Decision) error {
		return restock(ctx, tx, outbox.Rejected[order]{ID: d.ID, Reason: d.Reference + " " + d.Reason})
	}))
	harness.Start(t, out)

	s.Send(out, numbered(1))
	s.Send(out, numbered(2), outbox.ReplyTo("returns", "parcel-9"))

	s.books(0, 2)
	harness.Expect(t, s.Sender, "closed,parcel-9 closed", `SELECT string_agg(reason, ',' ORDER BY reason) FROM restocks`)
}

func TestAFailingVerdictHandlerIsShownAndRetriedWhileOthersSettle(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	s.seller(rejectAll)
	out := s.Outbox()
	var mended atomic.Bool
	harness.Must(t, outbox.OnRejected(out, sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[order]) error {
		err := restock(ctx, tx, m)
		if m.Payload.N == 25 && !mended.Load() {
			return &pq.Error{Code: "55P03", Message: "warehouse is locked"}
		}
		return err
	}))
	harness.Start(t, out)
	s.SendMany(out, 50, numbered)
	harness.Await(t, s.Sender, true,
		`SELECT count(*) = 1 AND bool_and(state = 'rejected' AND failures > 2 AND error LIKE '%warehouse is locked%') FROM amends.outbox`)
	harness.Expect(t, s.Sender, 49, `SELECT count(*) FROM restocks`)

	mended.Store(true)

	s.books(0, 50)
}

func TestAReplyThatMeetsALockedRowIsRecordedOnceItIsFree(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.seller(nil)
	out := s.sender()
	s.Send(out, numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	s.Net.Lose(nil)
	// This is where a resend stands between its read and its write.
	resend := harness.Begin(t, s.Sender)
	_, err := resend.ExecContext(t.Context(), `SELECT FROM amends.outbox FOR UPDATE`)
	harness.Must(t, err)

	s.Net.Repeat(t, reply)
	s.Send(out, numbered(2))
	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM amends.history`)
	_, err = resend.ExecContext(t.Context(), `UPDATE amends.outbox SET attempt = attempt + 1, send_time = now()`)
	harness.Must(t, errors.Join(err, resend.Commit()))

	s.books(2, 0)
}

func TestAReplyThatGivesUpOnALockIsRecordedWithoutAResend(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.seller(nil)
	s.Send(s.sender(), numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	// This is where another process stands just before it commits its own replies.
	stalled := harness.Begin(t, s.Sender)
	_, err := stalled.ExecContext(t.Context(), `SELECT FROM amends.flows FOR UPDATE`)
	harness.Must(t, err)

	s.Net.Repeat(t, reply)
	harness.Await(t, s.Sender, 1, lockWaits)
	harness.Await(t, s.Sender, 0, lockWaits)
	harness.Must(t, stalled.Commit())

	s.books(1, 0)
}

func TestSettledRowsStaySettledUnderConstantResends(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Millisecond})
	s.seller(nil)
	s.sender()
	s.Resend()
	s.Resend()

	s.SendMany(s.sender(), 300, numbered)

	s.books(300, 0)
}
