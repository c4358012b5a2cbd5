package inbox_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// keepNothing leaves only the horizon between a purge and a second sale.
var keepNothing = jobs.Config{InboxRetention: time.Microsecond, HistoryRetention: time.Microsecond}

func (s shop) purgeInbox() int {
	s.t.Helper()
	purged, err := jobs.Purge(s.t.Context(), s.Receiver, keepNothing)
	harness.Must(s.t, err)
	return purged.Inbox
}

// outdate sends further orders until the consumer hears that the sender holds
// none as old as this settled one.
func (s shop) outdate(out *outbox.Outbox, id uuid.UUID) {
	s.t.Helper()
	sent := harness.Value[time.Time](s.t, s.Sender, `SELECT create_time FROM amends.history WHERE message_id = $1`, id)
	testenv.Eventually(s.t, "the source's oldest message is a later one", func() bool {
		s.Send(out, harness.Numbered(0))
		return harness.Value[bool](s.t, s.Receiver, `SELECT EXISTS (SELECT FROM amends.sources WHERE oldest > $1)`, sent)
	})
	s.Drained()
}

func (s shop) operate(change admin.Change, id uuid.UUID) {
	s.t.Helper()
	plan, err := admin.New(s.Sender, admin.Config{}).Plan(s.t.Context(), change, admin.Filter{}, admin.Handle{ID: id})
	harness.Must(s.t, err)
	if done, err := plan.Apply(s.t.Context()); err != nil || done.Changed != 1 {
		s.t.Fatalf("%s: %+v, %v", change.Verb, done, err)
	}
}

func TestRepliesLostForLongerThanTheRetentionStillMakeOneSale(t *testing.T) {
	t.Parallel()
	for clock, lead := range map[string]string{"behind": "1 hour", "ahead": "-1 hour"} {
		t.Run("the consumer's clock is "+clock, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})
			id := s.Send(s.Outbox(), harness.Numbered(1))
			harness.Exec(t, s.Sender, `UPDATE amends.outbox SET create_time = create_time + $1::interval`, lead)
			s.Net.Lose(harness.IsReply)
			s.StartSeller(nil)
			s.StartSender()
			s.Resend()
			harness.Await(t, s.Receiver, 1, `SELECT count(*) FROM amends.sources, sales`)

			for range 3 {
				if n := s.purgeInbox(); n != 0 {
					t.Fatalf("purged the row of %s, which its sender still holds", id)
				}
				s.Net.Await(t, len(s.Net.Seen(harness.IsReply))+1, harness.IsReply)
			}
			s.Net.Lose(nil)

			s.CheckBooks(1, 0)
		})
	}
}

func TestALateCopyThatRacesThePurgeOfItsRowMakesNoSecondSale(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	id := s.Send(out, harness.Numbered(1))
	s.Drained()
	s.outdate(out, id)

	// The purge is held between its delete and its commit, until the copy waits for it.
	harness.Exec(t, s.Receiver, `
		CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE TRIGGER hold AFTER DELETE ON amends.inbox FOR EACH ROW EXECUTE FUNCTION hold()`)
	holder := harness.Begin(t, s.Receiver)
	_, err := holder.ExecContext(t.Context(), `SELECT pg_advisory_xact_lock(1)`)
	harness.Must(t, err)
	var purge errgroup.Group
	purge.Go(func() error {
		_, err := jobs.Purge(t.Context(), s.Receiver, keepNothing)
		return err
	})
	const waiting = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = $1`
	harness.Await(t, s.Receiver, 1, waiting, "advisory")
	s.Net.Repeat(t, s.Net.Seen(harness.IsFrame)[0])
	harness.Await(t, s.Receiver, 1, waiting, "transactionid")
	harness.Must(t, holder.Commit())
	harness.Must(t, purge.Wait())

	s.Net.Await(t, 1, func(p harness.Packet) bool { return p.ID == id && strings.Contains(p.Error, "horizon") })
	harness.Expect(t, s.Receiver, 1, `SELECT count(*) FROM sales WHERE message_id = $1`, id)
	harness.Expect(t, s.Receiver, 0, `SELECT count(*) FROM amends.inbox WHERE message_id = $1`, id)
}

func TestARestoredSendersPurgedMessageIsNeverRestockedOnAGuess(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	id := s.Send(s.Outbox(), harness.Numbered(1))
	harness.Exec(t, s.Sender, `CREATE TABLE backup AS SELECT * FROM amends.outbox`)
	out := s.StartSender()
	s.Drained()
	s.outdate(out, id)
	s.purgeInbox()
	horizon := harness.Value[time.Time](t, s.Receiver, `SELECT horizon FROM amends.sources`)

	harness.Exec(t, s.Sender, `TRUNCATE amends.history; INSERT INTO amends.outbox SELECT * FROM backup`)
	const dead = `SELECT revoked FROM amends.outbox WHERE state = 'dead' AND error LIKE '%purge horizon%'`
	harness.Await(t, s.Sender, false, dead)
	operator := admin.New(s.Sender, admin.Config{})
	resolve := admin.Change{Verb: admin.Resolve, Verdict: message.Applied}
	if plan, err := operator.Plan(t.Context(), resolve, admin.Filter{State: "dead"}); err != nil || plan.Preview().Changed != 1 {
		t.Errorf("the resolve that its error asks for is refused: %+v, %v", plan, err)
	}
	harness.Await(t, s.Receiver, true, `SELECT oldest < horizon FROM amends.sources`)
	s.purgeInbox()
	harness.Expect(t, s.Receiver, true, `SELECT horizon >= $1 FROM amends.sources`, horizon)

	s.operate(admin.Change{Verb: admin.Revoke}, id)
	harness.Await(t, s.Sender, true, dead)

	s.operate(resolve, id)
	harness.Expect(t, s.Sender, "applied", `SELECT verdict FROM amends.history WHERE message_id = $1`, id)
	harness.Expect(t, s.Sender, 0, `SELECT count(*) FROM restocks`)
	harness.Expect(t, s.Receiver, 1, `SELECT count(*) FROM sales WHERE message_id = $1`, id)
}

func TestThreePurgesUnderLoadExpireEveryKindOfRowOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	const each = 2200
	harness.Exec(t, s.Receiver, `
		CREATE VIEW old AS SELECT gen_random_uuid() AS id, now() - interval '30 days' + n / 700 * interval '1s' AS time
		FROM generate_series(1, 2200) n;
		INSERT INTO amends.sources VALUES ('shop', md5('gone')::uuid, now());
		INSERT INTO amends.inbox (message_id, source, message_time, consumer, type, verdict)
		SELECT id, md5('gone')::uuid, time, 'shop', 'Sale', 'rejected' FROM old;
		INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, payload)
		SELECT 1, id, time, time, 1, 0, false, 'applied', 'shop', 'Sale', '{}' FROM old;
		INSERT INTO amends.unrouted SELECT id, time, 'Sale' FROM old;
		INSERT INTO amends.actions (create_time, operator, verb, kind, subject) SELECT time, '', 'retry', 'message', id FROM old`)
	s.StartSeller(nil)
	out := s.StartSender()
	s.Resend()

	load, stop := context.WithCancel(t.Context())
	defer stop()
	var purges errgroup.Group
	var inbox, logs atomic.Int64
	for range 3 {
		purges.Go(func() error {
			for more := true; more; more = load.Err() == nil {
				p, err := jobs.Purge(t.Context(), s.Receiver, keepNothing)
				if err != nil {
					return err
				}
				inbox.Add(int64(p.Inbox))
				logs.Add(int64(p.History + p.Unrouted + p.Actions))
			}
			return nil
		})
	}
	for range 5 {
		s.SendMany(out, 60, harness.Numbered)
		s.Drained()
	}
	stop()
	harness.Must(t, purges.Wait())

	harness.Expect(t, s.Receiver, "300 300", `SELECT count(*) || ' ' || count(DISTINCT message_id) FROM sales`)
	harness.Expect(t, s.Receiver, 0, `SELECT count(*) FROM amends.inbox WHERE verdict = 'rejected'`)
	harness.Expect(t, s.Receiver, each+300-inbox.Load(), `SELECT count(*) FROM amends.inbox`)
	if logs.Load() != 3*each {
		t.Errorf("purged %d rows of the logs, want %d", logs.Load(), 3*each)
	}
}

func TestPurgeKeepsWhatMayStillBeNeeded(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `
		CREATE VIEW rows (type, source, age, verdict) AS VALUES
			('expired', md5('a')::uuid, 30, 'applied'), ('recent', md5('a')::uuid, 6, 'applied'),
			('begun', md5('a')::uuid, 30, NULL), ('bare', repeat('0', 32)::uuid, 30, 'applied'),
			('held', md5('quiet')::uuid, 20, 'applied'), ('unmarked', md5('b')::uuid, 30, 'applied');
		INSERT INTO amends.sources VALUES ('shop', md5('a')::uuid, now() + interval '1 year'), ('shop', repeat('0', 32)::uuid, now()),
			('shop', md5('quiet')::uuid, now() - interval '20 days');
		INSERT INTO amends.inbox (message_id, source, message_time, consumer, type, verdict)
		SELECT gen_random_uuid(), source, now() - age * interval '1 day', 'shop', type, verdict FROM rows;
		INSERT INTO amends.business_keys VALUES ('shop', 'payment:42', gen_random_uuid(), now() - interval '1 year');
		INSERT INTO amends.unrouted SELECT gen_random_uuid(), now() - age * interval '1 day', type FROM rows`)

	scheduler, err := jobs.New(db, jobs.Config{Purge: "1h", Logger: testenv.Logger(t)})
	harness.Must(t, err)
	harness.Start(t, scheduler)
	harness.Await(t, db, true, `SELECT error IS NULL FROM amends.jobs WHERE name = 'purge'`)

	harness.Expect(t, db, "bare begun held recent unmarked", `SELECT string_agg(type, ' ' ORDER BY type) FROM amends.inbox`)
	harness.Expect(t, db, "recent", `SELECT string_agg(type, ' ') FROM amends.unrouted`)
	harness.Expect(t, db, 1, `SELECT count(*) FROM amends.business_keys`)
}

func TestPurgeFreesAFollowerWhosePredecessorWasDeletedByHand(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.SendMany(s.Outbox(), 3, harness.Numbered, outbox.Key("k"))
	harness.Exec(t, s.Sender, `UPDATE amends.outbox SET state = 'dead' WHERE id = 1`)
	s.StartSeller(nil)
	s.StartSender()
	harness.Await(t, s.Sender, 2, `SELECT count(parked_behind) FROM amends.outbox`)
	harness.Exec(t, s.Sender, `DELETE FROM amends.outbox WHERE id = 1`)

	if p, err := jobs.Purge(t.Context(), s.Sender, jobs.Config{}); err != nil || p.Unparked != 1 {
		t.Fatalf("%+v, %v", p, err)
	}

	s.CheckBooks(2, 0)
	harness.Expect(t, s.Receiver, "1 2", `SELECT string_agg(n::text, ' ' ORDER BY position) FROM sales`)
}
