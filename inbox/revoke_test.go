package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestARevokeBeforeTheHandlerRestocksAndOneAfterItDoesNot(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.StartSeller(nil)
	out := s.StartSender()

	s.Net.Lose(func(p harness.Packet) bool { return harness.IsFrame(p) && !p.Revoked })
	early := s.Send(out, harness.Numbered(1))
	overtaken := s.Net.Await(t, 1, harness.FramesOf(early))[0]
	s.Revoke(out, early)
	s.CheckBooks(0, 1)
	s.Net.Repeat(t, overtaken)
	if reply := s.Net.Await(t, 2, harness.RepliesTo(early))[1]; reply.Verdict != message.Rejected {
		t.Errorf("the overtaken frame is answered with %s", reply.Bytes)
	}

	s.Net.Lose(func(p harness.Packet) bool { return harness.IsReply(p) && p.Attempt == 1 })
	late := s.Send(out, harness.Numbered(2))
	s.Net.Await(t, 1, harness.RepliesTo(late))
	s.Revoke(out, late)
	s.CheckBooks(1, 1)

	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		for id, want := range map[uuid.UUID]error{late: outbox.ErrDecided, uuid.New(): outbox.ErrNotFound} {
			if err := out.Revoke(t.Context(), tx, id); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		return nil
	})
}

func TestARevokeDuringTheHandlerWaitsForHowItEnds(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	g := harness.NewGate(t)
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if g.Pass(); m.Payload.N == 1 {
			return errors.New("the till jammed")
		}
		return nil
	}, inbox.BatchSize(1))
	s.Resend()
	out := s.StartSender()
	ids := s.SendMany(out, 2, harness.Numbered)
	g.Await(t, 2)

	s.Revoke(out, ids...)
	harness.Await(t, s.Receiver, true, `SELECT (`+harness.LockWaits+`) > 0`)
	g.Open()

	s.CheckBooks(1, 1)
	harness.Expect(t, s.Sender, "1 revoked by the sender", `SELECT n || ' ' || reason FROM restocks`)
}

func TestADeadlineRevokesWhatIsUnansweredDelayedOrAlreadyLate(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	harness.Start(t, s.Inbox()) // It has no handler, and a revoke needs none.
	out := s.StartSender()
	soon := outbox.Deadline(time.Now().Add(300 * time.Millisecond))

	s.Send(out, harness.Numbered(1), soon)
	s.Send(out, harness.Numbered(2), soon, outbox.NotBefore(time.Now().Add(time.Hour)))
	late := s.Send(out, harness.Numbered(3), outbox.Deadline(time.Now().Add(-time.Hour)))

	s.CheckBooks(0, 3)
	harness.Expect(t, s.Sender, true, `SELECT bool_and(revoked AND reason = 'deadline passed') FROM amends.history`)
	if first := s.Net.Seen(harness.FramesOf(late))[0]; !first.Revoked {
		t.Errorf("a consumer that ignores expirytime would apply %s", first.Bytes)
	}
}

func TestDelaysAndBackoffAreTheSameInAnyTimeZone(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{RetryAfter: time.Hour})
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N == 0 {
			return errors.New("not now")
		}
		return nil
	})
	in := func(zone string) *outbox.Outbox {
		db, err := sql.Open("postgres", s.SenderURL+"&timezone="+zone)
		harness.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		harness.Expect(t, db, zone, `SHOW timezone`)
		return outbox.New(db, s.Net, outbox.Config{})
	}
	east, west := in("Pacific/Kiritimati"), in("Pacific/Pago_Pago")
	harness.Start(t, east)
	harness.Start(t, west)
	soon := time.Now().Add(500 * time.Millisecond)

	s.Send(west, harness.Numbered(0))
	s.Send(east, harness.Numbered(1), outbox.NotBefore(soon.In(time.FixedZone("", 14*3600))))
	s.Send(west, harness.Numbered(2), outbox.NotBefore(soon.In(time.FixedZone("", -11*3600))))
	s.Send(west, harness.Numbered(3), outbox.NotBefore(soon.Add(time.Hour).In(time.FixedZone("", -11*3600))))

	harness.Await(t, s.Receiver, 2, `SELECT count(*) FROM sales`)
	harness.Expect(t, s.Receiver, true, `SELECT min(create_time) >= $1 FROM amends.inbox`, soon)
	harness.Await(t, s.Sender, "1/1 0/0", `
		SELECT string_agg(failures || '/' || attempt, ' ' ORDER BY id) FROM amends.outbox
		WHERE due_time - update_time BETWEEN '59 minutes' AND '76 minutes'`)
}

func TestARowPutInByHandThatCannotBeSentGoesDeadAndCanBeRevoked(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	long := strings.Repeat("x", 256)
	harness.Exec(t, s.Sender, `
		INSERT INTO amends.outbox (consumer, type, payload, key, create_time) VALUES
		('shop', 'Sale', to_json(repeat('x', 1048576)), NULL, now()),
		('shop', 'Sale', (repeat('[', 10000) || repeat(']', 10000))::json, NULL, now()),
		('shop', 'Sale', '{}', $1, now()),
		('shop', $1, '{}', NULL, now()),
		('shop', '', '{}', NULL, now()),
		('shop', 'Sale', '{}', NULL, 'infinity'),
		('shop', 'Sale', '{}', NULL, '0044-03-15 BC'),
		('nobody', 'Sale', '{}', NULL, now())`, long)

	s.Send(out, harness.Numbered(1))

	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM amends.history`)
	harness.Await(t, s.Sender, 8, `SELECT count(*) FROM amends.outbox WHERE state = 'dead' AND error LIKE 'cannot be sent: %'`)

	for id := range strings.FieldsSeq(harness.Value[string](t, s.Sender, `SELECT string_agg(message_id::text, ' ') FROM amends.outbox`)) {
		s.Revoke(out, uuid.MustParse(id))
	}

	harness.Await(t, s.Receiver, 7, `SELECT count(*) FROM amends.inbox WHERE verdict = 'rejected'`)
	harness.Await(t, s.Sender, "nobody dead", `SELECT string_agg(consumer || ' ' || state, ',') FROM amends.outbox WHERE state <> 'rejected'`)
}
