package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var sale = message.Define[int, message.None]("Sale")

// A shop sells each number, unless its table of moods says otherwise. The sender
// counts the verdicts that its handlers hear.
type shop struct {
	*harness.Harness
	*Client
	t   *testing.T
	in  *inbox.Inbox
	out *outbox.Outbox

	stopInbox, stopOutbox func()
}

func newShop(t *testing.T) *shop {
	t.Helper()
	return newShopOn(t, message.PubSub)
}

func newShopOn(t *testing.T, mode message.Mode) *shop {
	t.Helper()
	r := harness.New(t, outbox.Consumer{Mode: mode, MaxFailures: 1, ResendAfter: 50 * time.Millisecond})
	harness.Exec(t, r.Receiver, `CREATE TABLE sales (place serial, n integer); CREATE TABLE moods (n integer, mood text)`)
	harness.Exec(t, r.Sender, `CREATE TABLE heard ()`)
	in, out := inbox.New(r.Receiver, r.Net, inbox.Config{Consumer: harness.Consumer, Mode: mode, Logger: testenv.Logger(t)}), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, m inbox.Message[int]) (none message.None, err error) {
		var mood string
		err = tx.QueryRowContext(ctx, `WITH sold AS (INSERT INTO sales (n) VALUES ($1)) SELECT coalesce(min(mood), '') FROM moods WHERE n = $1`, m.Payload).Scan(&mood)
		switch mood {
		case "reject":
			err = inbox.Reject("not today")
		case "fail":
			err = errors.New("the till is broken")
		}
		return none, err
	}))
	hear := func(ctx context.Context, tx message.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO heard DEFAULT VALUES`)
		return err
	}
	harness.Must(t, outbox.OnRejected(out, sale, func(ctx context.Context, tx message.Tx, _ outbox.Rejected[int]) error { return hear(ctx, tx) }))
	harness.Must(t, outbox.OnApplied(out, sale, func(ctx context.Context, tx message.Tx, _ outbox.Applied[int, message.None]) error {
		return hear(ctx, tx)
	}))
	return openShop(t, r, in, out)
}

func openShop(t *testing.T, r *harness.Harness, in *inbox.Inbox, out *outbox.Outbox) *shop {
	t.Helper()
	client := New(r.Sender, Config{Peers: []Peer{{Name: harness.Consumer, DB: r.Receiver}}, Transport: r.Net})
	r.Resend()
	return &shop{r, client, t, in, out, harness.Start(t, in), harness.Start(t, out)}
}

// audit returns the sum, and a word on each discrepancy by its id.
func (s *shop) audit(repair *Repair) (ConsumerAudit, map[uuid.UUID]string) {
	s.t.Helper()
	found := map[uuid.UUID]string{}
	sums, err := s.Audit(s.t.Context(), AuditOptions{Repair: repair}, func(d Discrepancy) error {
		if d.Repaired {
			d.Fault = "repaired"
		}
		found[d.ID] += strings.TrimSpace(fmt.Sprint(d.Fault, " ", d.Detail))
		return nil
	})
	harness.Must(s.t, err)
	if sums[0].Error != "" {
		s.t.Fatal(sums[0].Error)
	}
	return sums[0], found
}

func (s *shop) expect(repair *Repair, want map[uuid.UUID]string) ConsumerAudit {
	s.t.Helper()
	sum, got := s.audit(repair)
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Errorf("got  %v\nwant %v", got, want)
	}
	return sum
}

// restore changes the consumer's database while no frame is on its way, since a
// late duplicate would put back what was taken out.
func (s *shop) restore(query string, args ...any) {
	s.t.Helper()
	s.stopOutbox()
	s.stopInbox()
	client := redis.NewClient(&redis.Options{Addr: s.Redis.Addr()})
	defer client.Close()
	harness.Must(s.t, client.FlushAll(s.t.Context()).Err())
	harness.Exec(s.t, s.Receiver, query, args...)
	s.stopInbox, s.stopOutbox = harness.Start(s.t, s.in), harness.Start(s.t, s.out)
}

func (s *shop) forget() { s.restore(`DELETE FROM amends.inbox; DELETE FROM sales`) }

func TestAnAuditRaisesNoAlarmUnderTrafficAndPurgesOnBothSides(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (0, 'reject')`)
	var (
		ended   atomic.Bool
		audits  atomic.Int64
		bursts  int64
		auditor sync.WaitGroup
	)
	auditor.Go(func() {
		for !ended.Load() {
			sums, err := s.Audit(t.Context(), AuditOptions{}, func(d Discrepancy) error { return fmt.Errorf("false alarm: %+v", d) })
			if audits.Add(1); err != nil || sums[0].Error != "" {
				t.Error(sums, err)
			}
		}
	})
	defer auditor.Wait()
	defer ended.Store(true)

	// Each side in turn forgets all that it may, while the other remembers.
	for _, side := range []jobs.Config{{InboxRetention: 1}, {HistoryRetention: 1}} {
		db := s.Receiver
		if side.HistoryRetention > 0 {
			db = s.Sender
		}
		purged := 0
		trade := func() {
			// Traffic keeps pace with the audits, or each would have more to read than the last.
			if bursts <= 5*audits.Load() {
				bursts++
				s.SendMany(s.out, 10, sale.New)
			}
			p, err := jobs.Purge(t.Context(), db, side)
			harness.Must(t, err)
			purged += p.Inbox + p.History
		}
		testenv.Eventually(t, "something is purged", func() bool { trade(); return purged > 0 })
		until := audits.Load() + 5
		testenv.Eventually(t, "audits have overlapped purges", func() bool { trade(); return audits.Load() > until })
		// So far the sender may have purged only what the inbox had purged before it.
		testenv.Eventually(t, "an audit meets something that was purged", func() bool { trade(); return s.expect(nil, nil).Unjudged > 0 })
	}
}

func TestAnAuditFindsEachFaultAcrossItsLeaves(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ids := s.SendMany(s.out, 4, sale.New)
	s.Drained()
	// Older messages that both sides agree on.
	const filler = ` FROM generate_series(1, 2500) n, LATERAL (SELECT md5(n::text)::uuid AS id) i`
	harness.Exec(t, s.Sender, `INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, verdict, consumer, type, payload)
		SELECT n, i.id, now(), 1, 0, false, 'applied', 'shop', 'Sale', '0'`+filler)
	harness.Exec(t, s.Receiver, `INSERT INTO amends.inbox (message_id, source, message_time, consumer, type, verdict)
		SELECT i.id, $1, now(), 'shop', 'Sale', 'applied'`+filler, harness.Value[string](t, s.Sender, `SELECT source FROM amends.identity`))

	s.restore(`DELETE FROM amends.inbox WHERE message_id = $1`, ids[0])
	harness.Exec(t, s.Receiver, `UPDATE amends.inbox SET verdict = 'rejected' WHERE message_id = $1`, ids[1])
	harness.Exec(t, s.Sender, `DELETE FROM amends.history WHERE message_id = $1`, ids[2])
	harness.Exec(t, s.Receiver, `UPDATE amends.inbox SET source = gen_random_uuid() WHERE message_id = $1`, ids[3])

	sum := s.expect(nil, map[uuid.UUID]string{ids[0]: "lost", ids[1]: "differs", ids[2]: "unknown", ids[3]: "lost"})
	if want := (ConsumerAudit{Name: "shop", Agreed: 2500, Discrepancies: 4}); sum != want {
		t.Errorf("got %+v, want %+v", sum, want)
	}
}

func TestWhatTheInboxNeverKnewIsNotSentAgain(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Send(s.out, sale.New(0))
	s.Drained()
	for _, format := range []message.Format{message.Bare, message.CloudEvents} {
		harness.Must(t, s.out.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, Format: format, BareType: "Sale"}))
	}
	s.forget()

	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (1, 'fail')`)
	resolved := s.Send(s.out, sale.New(1))
	harness.Await(t, s.Sender, "dead", `SELECT state FROM amends.outbox`)
	// A duplicate's reply locks the dead row, and a change waits only so long for it.
	s.stopOutbox()
	plan, err := s.Plan(t.Context(), Change{Verb: Resolve, Verdict: message.Applied, Force: true}, Filter{}, Handle{ID: resolved})
	harness.Must(t, err)
	_, err = plan.Apply(t.Context())
	harness.Must(t, err)
	s.stopOutbox = harness.Start(t, s.out)
	s.Drained()
	harness.Exec(t, s.Sender, `UPDATE amends.actions SET create_time = '2001-01-01'`)
	_, err = jobs.Purge(t.Context(), s.Sender, jobs.Config{})
	harness.Must(t, err)

	s.expect(&Repair{Silence: time.Minute}, nil)

	_, err = jobs.Purge(t.Context(), s.Sender, jobs.Config{HistoryRetention: 1})
	harness.Must(t, err)
	harness.Expect(t, s.Sender, 0, `SELECT count(*) FROM amends.actions`)
}

func TestARepairKeepsIdsTimesAndKeyOrderAndRunsNoVerdictHandler(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (3, 'reject')`)
	ids := s.SendMany(s.out, 8, sale.New, outbox.Key("k"))
	s.Drained()
	// Another host's clock can put ids out of their key's order.
	ids[0] = uuid.Max
	harness.Exec(t, s.Sender, `UPDATE amends.history SET message_id = $1 WHERE id = 1`, ids[0])
	s.forget()
	harness.Exec(t, s.Receiver, `DELETE FROM moods`)
	var losing sync.Once
	s.Net.Lose(func(harness.Packet) (lose bool) {
		losing.Do(func() { lose = true })
		return lose
	})

	want := map[uuid.UUID]string{}
	for _, id := range ids {
		want[id] = "repaired"
	}
	s.expect(&Repair{By: Signature{Operator: "ops"}, Silence: time.Minute, maxPerPass: 3}, want)

	s.expect(nil, nil)
	harness.Expect(t, s.Receiver, "0 1 2 4 5 6 7", `SELECT string_agg(n::text, ' ' ORDER BY place) FROM sales`)
	harness.Expect(t, s.Receiver,
		harness.Value[string](t, s.Sender, `SELECT string_agg(concat(message_id, create_time, verdict), ' ' ORDER BY message_id) FROM amends.history`),
		`SELECT string_agg(concat(message_id, message_time, verdict), ' ' ORDER BY message_id) FROM amends.inbox`)
	harness.Expect(t, s.Sender, 8, `SELECT count(*) FROM heard`)
	harness.Expect(t, s.Sender, 8, `SELECT count(*) FROM amends.actions WHERE verb = 'repair' AND operator = 'ops'`)
}

// A stream gives each reply to one listener of a group, and the relay is listening too.
func TestARepairOverStreamsHearsItsOwnReplies(t *testing.T) {
	t.Parallel()
	s := newShopOn(t, message.Streams)
	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (3, 'reject')`)
	want := map[uuid.UUID]string{}
	for _, id := range s.SendMany(s.out, 8, sale.New) {
		want[id] = "repaired"
	}
	s.Drained()
	s.forget()

	s.expect(&Repair{Silence: time.Minute}, want)

	s.Send(s.out, sale.New(8))
	s.Drained()
	s.expect(nil, nil)
	harness.Expect(t, s.Receiver, "0 1 2 4 5 6 7 8", `SELECT string_agg(n::text, ' ' ORDER BY n) FROM sales`)
	harness.Expect(t, s.Sender, 9, `SELECT count(*) FROM heard`)
}

func TestARepairReportsWhatItCannotMend(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ids := slices.Concat(s.SendMany(s.out, 2, sale.New, outbox.Key("k")), []uuid.UUID{s.Send(s.out, sale.New(2)), s.Send(s.out, sale.New(3))})
	s.Drained()
	s.forget()
	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (0, 'fail'), (2, 'reject')`)

	const held = "lost not sent: an earlier message of its key was not repaired"
	s.expect(&Repair{Silence: time.Minute}, map[uuid.UUID]string{
		ids[0]: "lost failed: the till is broken", ids[1]: held, ids[2]: "differs not today", ids[3]: "repaired",
	})

	s.stopInbox()
	s.expect(&Repair{Silence: 200 * time.Millisecond}, map[uuid.UUID]string{
		ids[0]: "lost no answer for 200ms", ids[1]: held, ids[2]: "differs not today",
	})
}

func TestARepairSendsNoUndoAheadOfItsStep(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	step := s.Send(s.out, sale.New(0), outbox.CorrelationID("order"))
	s.Drained()
	undo, other := s.Send(s.out, sale.New(1), outbox.CorrelationID("order")), s.Send(s.out, sale.New(2), outbox.Key("order"))
	s.Drained()
	s.forget()
	harness.Exec(t, s.Receiver, `INSERT INTO moods VALUES (0, 'fail')`)

	s.expect(&Repair{Silence: time.Minute}, map[uuid.UUID]string{
		step:  "lost failed: the till is broken",
		undo:  "lost not sent: an earlier message of its correlation id was not repaired",
		other: "repaired",
	})

	s.restore(`DELETE FROM moods`)
	s.expect(&Repair{Silence: time.Minute}, map[uuid.UUID]string{step: "repaired", undo: "repaired"})
	harness.Expect(t, s.Receiver, "2 0 1", `SELECT string_agg(n::text, ' ' ORDER BY place) FROM sales`)
}

func TestARepairSaysWhichResultsCameBackDifferent(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})
	type booking struct {
		Note string
		Seat int64
	}
	book := message.Define[int, booking]("Book")
	var offset atomic.Int64
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, book, func(_ context.Context, _ message.Tx, m inbox.Message[int]) (booking, error) {
		return booking{"<é>", int64(m.Payload) * offset.Load()}, nil
	}))
	s := openShop(t, r, in, out)
	ids := r.SendMany(out, 2, book.New)
	r.Drained()
	s.restore(`DELETE FROM amends.inbox`)
	offset.Store(1)

	s.expect(&Repair{Silence: time.Minute}, map[uuid.UUID]string{
		ids[0]: "repaired", ids[1]: "repaired its result is not the one that the sender has",
	})
}
