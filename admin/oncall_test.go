package admin

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

// findings returns the texts of the findings of a kind.
func findings(t *testing.T, client *Client, kind string) (texts string) {
	t.Helper()
	for _, f := range status(t, client).Findings {
		if f.Kind == kind {
			texts += f.Text + "\n"
		}
	}
	return texts
}

func TestAJobIsOverdueByItsSchedule(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	for _, c := range []struct {
		schedule, ago string
		overdue       bool
	}{
		{"@daily", "9 days", true}, {"@daily", "23 hours", false}, {"10m", "1 hour", true}, {"720h", "9 days", false},
		{"", "9 days", true}, {"", "1 day", false},
	} {
		harness.Exec(t, db, `DELETE FROM amends.jobs`)
		harness.Exec(t, db, `INSERT INTO amends.jobs VALUES ('purge', now() - $1::interval)`, c.ago)
		s := status(t, New(db, Config{JobSchedules: map[string]string{"purge": c.schedule}}))
		if s.Jobs[1].Overdue != c.overdue || s.NeedsPerson() != c.overdue {
			t.Errorf("%+v: got %+v and %+v", c, s.Jobs[1], s.Findings)
		}
	}
}

const settleOne = `
	INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, verdict, consumer, type, payload)
	VALUES (1, gen_random_uuid(), now() - interval '1 hour', 1, 0, false, 'applied', 'shop', 'Sale', '0')`

func TestMessagesThatCannotBeSentHaveNoTimeToEmpty(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `INSERT INTO amends.outbox (consumer, type, payload, create_time) VALUES ('shop', 'Sale', '0', now() - interval '1 hour')`)
	for set, estimate := range map[string]bool{
		`parked_behind = NULL, due_time = now()`:                      true,
		`parked_behind = NULL, due_time = '2999-01-01', failures = 0`: false,
		`parked_behind = NULL, due_time = '2999-01-01', failures = 1`: false,
		`parked_behind = gen_random_uuid(), due_time = now()`:         false,
	} {
		harness.Exec(t, db, `UPDATE amends.outbox SET `+set+`;`+settleOne)
		if c := status(t, New(db, Config{})).Consumers[0]; (c.EmptySeconds != nil) != estimate {
			t.Errorf("with %s, got %+v", set, c)
		}
	}
}

func TestMessagesParkedBehindADelayedOneAddNothingToTheTimeToEmpty(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, settleOne+`;
		INSERT INTO amends.outbox (consumer, type, payload, create_time) VALUES ('shop', 'Sale', '0', now() - interval '1 hour');
		INSERT INTO amends.outbox (consumer, type, payload, key, create_time, parked_behind)
		SELECT 'shop', 'Sale', '0', 'k', now() - interval '1 hour', gen_random_uuid() FROM generate_series(1, 9)`)
	seconds := func() int { return *status(t, New(db, Config{})).Consumers[0].EmptySeconds }
	all := seconds()

	harness.Exec(t, db, `INSERT INTO amends.outbox (consumer, type, payload, key, due_time) VALUES ('shop', 'Sale', '0', 'k', '2999-01-01')`)

	if ready := seconds(); all != 300 || ready != 30 {
		t.Errorf("at one message in 30 s, ten take %d s and one takes %d s", all, ready)
	}
}

func TestASilentConsumerStaysAProblemAfterARetryOrARevokeAndHasNoTimeToEmpty(t *testing.T) {
	t.Parallel()
	for _, verb := range []Verb{Retry, Revoke} {
		r := harness.New(t, outbox.Consumer{})
		out := r.Outbox()
		r.Send(out, sale.New(1))
		harness.Must(t, out.Flush(t.Context()))
		harness.Exec(t, r.Sender, `UPDATE amends.outbox SET (create_time, due_time, send_time) = (SELECT t, t, t FROM (SELECT now() - interval '1 minute') AS ago (t))`)
		harness.Exec(t, r.Sender, settleOne)
		client := New(r.Sender, Config{})

		plan, err := client.Plan(t.Context(), Change{Verb: verb}, Filter{State: "pending"})
		harness.Must(t, err)
		_, err = plan.Apply(t.Context())
		harness.Must(t, err)
		harness.Must(t, out.Flush(t.Context()))

		harness.Expect(t, r.Sender, 2, `SELECT attempt FROM amends.outbox`)
		if got := findings(t, client, "silent"); !strings.Contains(got, "has answered no "+sale.Name()) {
			t.Errorf("after a %s, got %q", verb, got)
		}
		if seconds := status(t, client).Consumers[0].EmptySeconds; seconds != nil {
			t.Errorf("after a %s, it is to be empty in %d s", verb, *seconds)
		}
	}
}

func TestAMessageThatGoesWithoutRedisIsNotSaidToNeedAWorker(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `
		INSERT INTO amends.consumers (name, send_channel, reply_channel, transport) VALUES ('shop', 'send', 'reply', 'local');
		INSERT INTO amends.outbox (consumer, type, payload, due_time) VALUES ('shop', 'Sale', '0', now() - interval '1 minute')`)

	if got := findings(t, New(db, Config{}), "relay"); !strings.Contains(got, "has a handler for the type") {
		t.Errorf("got %q", got)
	}
}

func detail(t *testing.T, client *Client, id uuid.UUID) Detail {
	t.Helper()
	found, err := client.Message(t.Context(), Handle{ID: id}, "")
	harness.Must(t, err)
	return found[0]
}

func TestAConsumersWaitIsNotShownAsAFailureOrAsTheSendersDelay(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	in, out := r.Inbox(), r.Outbox()
	var ready atomic.Bool
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) {
		if ready.Load() {
			return nil, nil
		}
		return nil, inbox.RetryAfter(time.Hour)
	}))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	id := r.Send(out, sale.New(1))
	harness.Await(t, r.Sender, true, `SELECT due_time > now() + interval '30 minutes' FROM amends.outbox`)
	client := New(r.Sender, Config{})

	if m := detail(t, client, id); m.Waiting != WaitPostponed || m.Error != "" || m.Reason == "" {
		t.Errorf("got %+v", m)
	}
	if c := status(t, client).Consumers[0]; len(c.Errors) > 0 {
		t.Errorf("the status has the errors %+v", c.Errors)
	}

	ready.Store(true)
	harness.Exec(t, r.Sender, `UPDATE amends.outbox SET due_time = now()`)
	r.Drained()
	trace, err := client.Trace(t.Context(), TraceQuery{ID: id.String()})
	harness.Must(t, err)
	if slices.ContainsFunc(trace.Events, func(e Event) bool { return e.Kind == EventFailed }) || detail(t, client, id).Reason != "" {
		t.Errorf("got %+v and %+v", trace.Events, detail(t, client, id))
	}
}

func TestARevokedMessageStillShowsItsFailures(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{MaxFailures: 2, RetryAfter: time.Millisecond})
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) {
		return nil, errors.New("the till is jammed")
	}))
	harness.Must(t, outbox.OnRejected(out, sale, func(context.Context, message.Tx, outbox.Rejected[int]) error { return nil }))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	id := r.Send(out, sale.New(1))
	harness.Await(t, r.Sender, "dead", `SELECT state FROM amends.outbox`)

	harness.InTx(t, r.Sender, func(tx *sql.Tx) error { return out.Revoke(t.Context(), tx, id) })

	r.Drained()
	if m := detail(t, New(r.Sender, Config{}), id); m.State != "rejected" || m.Failures != 2 || m.Error != "the till is jammed" {
		t.Errorf("got %+v", m)
	}
}

func TestASlotOrAPreparedTransactionThatHoldsVacuumBackIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server, err := servers.StartPostgres(servers.PostgresOptions{Settings: []string{"wal_level=logical", "max_prepared_transactions=1"}})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, server.Close()) })
	url, err := server.CreateDatabase(t.Context(), "shop")
	harness.Must(t, err)
	db, err := sql.Open("postgres", url)
	harness.Must(t, err)
	defer db.Close()
	harness.Must(t, schema.Migrate(t.Context(), db))
	client := New(db, Config{})
	client.longTransaction = 0

	harness.Exec(t, db, settleOne)
	harness.Exec(t, db, `SELECT pg_create_logical_replication_slot('warehouse', 'pgoutput')`)
	if got := findings(t, client, "vacuum"); strings.Contains(got, "warehouse") {
		t.Errorf("a slot that is up to date is found: %s", got)
	}
	harness.Exec(t, db, settleOne)
	harness.Exec(t, db, `BEGIN; CREATE TABLE forgotten (); PREPARE TRANSACTION 'xa-7'`)
	if got := findings(t, client, "vacuum"); !strings.Contains(got, `slot "warehouse"`) || !strings.Contains(got, `prepared transaction "xa-7"`) {
		t.Errorf("got %s", got)
	}
	if got := findings(t, client, "vacuum"); !strings.Contains(got, "so the system catalogs and the WAL grow") {
		t.Errorf("the logical slot is said to hold more than the catalogs: %s", got)
	}
	if got := findings(t, New(db, Config{}), "vacuum"); got != "" {
		t.Errorf("young ones are found: %s", got)
	}

	// The commands work from another database of the server too.
	otherURL, err := server.CreateDatabase(t.Context(), "other")
	harness.Must(t, err)
	other, err := sql.Open("postgres", otherURL)
	harness.Must(t, err)
	defer other.Close()
	harness.Must(t, schema.Migrate(t.Context(), other))
	harness.Exec(t, other, settleOne)
	elsewhere := New(other, Config{})
	elsewhere.longTransaction = 0
	psql, err := server.Program("psql")
	harness.Must(t, err)
	for _, f := range status(t, elsewhere).Findings {
		if strings.Contains(f.Text, "of database shop") {
			command := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(f.Command, "psql", psql, 1))
			command.Env = append(os.Environ(), "AMENDS_DATABASE_URL="+otherURL)
			harness.Must(t, command.Run())
		}
	}
	harness.Expect(t, db, 0, `SELECT (SELECT count(*) FROM pg_prepared_xacts) + (SELECT count(*) FROM pg_replication_slots)`)
}

func TestARunningServiceThatLacksOnRejectedIsNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) {
		return nil, inbox.Reject("sold out")
	}))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	id := r.Send(out, sale.New(1))
	harness.Await(t, r.Sender, "rejected", `SELECT state FROM amends.outbox`)
	harness.Exec(t, r.Sender, `UPDATE amends.outbox SET due_time = now() - interval '1 minute'`)
	client := New(r.Sender, Config{})
	testenv.Eventually(t, "the status names the handler", func() bool {
		got := findings(t, client, "unsettled")
		return strings.Contains(got, "The running service has no OnRejected handler for "+sale.Name()) && !strings.Contains(got, "Start")
	})
	if why := detail(t, client, id).Why; !strings.Contains(why, "The running service has no OnRejected handler") {
		t.Errorf("the message says: %s", why)
	}
}

func TestATraceHasACallsFailuresAndTheTimeOfItsVerdict(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{RetryAfter: time.Millisecond})
	in, out := r.Inbox(), r.Outbox()
	var tries atomic.Int32
	var lastTry time.Time
	harness.Must(t, inbox.HandleCall(in, sale, func(ctx context.Context, _ inbox.Message[int]) (message.None, error) {
		if tries.Add(1) <= 4 {
			return nil, errors.New("the bank is away")
		}
		_, err := r.Receiver.ExecContext(ctx, `CREATE TABLE last_try AS SELECT now() AS time`)
		return nil, err
	}))
	harness.Must(t, outbox.OnApplied(out, sale, func(context.Context, message.Tx, outbox.Applied[int, message.None]) error { return nil }))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	id := r.Send(out, sale.New(1))
	r.Drained()
	harness.Must(t, r.Receiver.QueryRowContext(t.Context(), `TABLE last_try`).Scan(&lastTry))

	trace, err := New(r.Sender, Config{Peers: []Peer{{harness.Consumer, r.Receiver}}}).Trace(t.Context(), TraceQuery{ID: id.String()})
	harness.Must(t, err)
	var kinds []EventKind
	for _, e := range trace.Events {
		kinds = append(kinds, e.Kind)
	}
	if !slices.Equal(kinds, []EventKind{EventSent, EventBegun, EventFailed, EventApplied, EventSettled}) {
		t.Fatalf("got %+v", trace.Events)
	}
	if failed, applied := trace.Events[2], trace.Events[3]; !strings.Contains(failed.Text, "4 times") || applied.Time.Before(lastTry) {
		t.Errorf("the last try was at %s; got %+v and %+v", lastTry, failed, applied)
	}
}
