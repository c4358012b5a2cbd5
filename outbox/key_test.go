package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

const (
	soldInOrder = `SELECT string_agg(n::text, ' ' ORDER BY position) FROM sales`
	parkedRows  = `SELECT count(*) FROM amends.outbox WHERE parked_behind IS NOT NULL`
)

func TestAKeyWaitsForItsFailingFirstMessageWhileOtherKeysFlow(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	g := harness.NewGate(t)
	var runs atomic.Int32
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N != 0 || runs.Add(1) > 3 {
			return nil
		}
		if runs.Load() == 3 {
			g.Pass()
		}
		return errors.New("not yet")
	}, inbox.BatchSize(1))
	out := s.StartSender()
	s.StartSender()
	line := s.SendMany(out, 5, harness.Numbered, outbox.Key("a"))
	g.Await(t, 1)

	s.Send(out, harness.Numbered(9), outbox.Key("b"))
	harness.Await(t, s.Receiver, "9", soldInOrder)
	if frames := s.Net.Seen(harness.FramesOf(line[1])); len(frames) > 0 {
		t.Errorf("the second was sent before the first had a verdict: %s", frames[0].Bytes)
	}
	g.Open()

	s.CheckBooks(6, 0)
	harness.Expect(t, s.Receiver, "9 0 1 2 3 4", soldInOrder)
}

func TestBehindADeadMessageADeadlineRevokesAndTheRestKeepWaiting(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N == 1 {
			return errors.New("never")
		}
		return nil
	})
	out, key := s.StartSender(), outbox.Key("a")
	first := s.Send(out, harness.Numbered(1), key)
	harness.Await(t, s.Sender, "dead", `SELECT state FROM amends.outbox`)

	s.Send(out, harness.Numbered(2), key, outbox.Deadline(time.Now().Add(500*time.Millisecond)))
	s.Send(out, harness.Numbered(3), key)

	harness.Await(t, s.Sender, "2 deadline passed", `SELECT n || ' ' || reason FROM restocks`)
	harness.Await(t, s.Sender, 1, parkedRows+` AND parked_behind = $1 AND attempt = 0`, first)
	s.Revoke(out, first)
	s.CheckBooks(1, 2)
}

func TestAFollowerThatCommitsWhileItsPredecessorSettlesIsNotStranded(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.NeverSilent()
	s.StartSeller(nil)
	out, key := s.StartSender(), outbox.Key("a")
	// This stops the settling at its commit, when it has already looked for followers.
	harness.Exec(t, s.Sender, `
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
		AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON amends.history INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()`)
	stall := harness.Begin(t, s.Sender)
	_, err := stall.ExecContext(t.Context(), `SELECT pg_advisory_xact_lock(1)`)
	harness.Must(t, err)
	s.Send(out, harness.Numbered(1), key)
	harness.Await(t, s.Sender, true, `SELECT (`+harness.LockWaits+` AND wait_event = 'advisory') > 0`)

	// One claim meets both of these.
	var bystander uuid.UUID
	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		_, follower := out.Send(t.Context(), tx, harness.Consumer, harness.Numbered(2), key)
		bystander, err = out.Send(t.Context(), tx, harness.Consumer, harness.Numbered(3))
		return errors.Join(follower, err)
	})
	s.Net.Await(t, 1, harness.FramesOf(bystander))
	harness.Must(t, stall.Commit())

	s.CheckBooks(3, 0)
}

func TestAKeyOrdersMessagesOfDifferentTypesAndADelayHoldsItsLine(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	gift := message.Define[harness.Order, message.None]("Gift")
	in := s.Inbox()
	harness.HandleSales(t, in, nil)
	harness.Must(t, inbox.Handle(in, gift, func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) (message.None, error) {
		return nil, harness.RecordSale(ctx, tx, m)
	}))
	harness.Start(t, in)
	out, key := s.StartSender(), outbox.Key("a")

	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		_, first := out.Send(t.Context(), tx, harness.Consumer, harness.Numbered(1), key, outbox.NotBefore(time.Now().Add(300*time.Millisecond)))
		_, second := out.Send(t.Context(), tx, harness.Consumer, gift.New(harness.Order{N: 2}), key)
		_, third := tx.ExecContext(t.Context(), `SELECT amends.send('shop', 'Sale', '{"N":3}', key => 'a')`)
		return errors.Join(first, second, third)
	})

	s.CheckBooks(3, 0)
	harness.Expect(t, s.Receiver, "1 2 3", soldInOrder)
}
