package amendstest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func exampleTest() (t *harness.StandIn, serverURL string) {
	t = &harness.StandIn{}
	_, serverURL = testenv.Database(t)
	return t, serverURL
}

func check(t testing.TB, err error) {
	t.Helper()
	harness.Must(t, err)
}

// failure returns what run fails its test with.
func failure(run func(testing.TB)) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	run(&harness.StandIn{})
	return ""
}

func TestTheDatabaseIsDroppedAfterItsTest(t *testing.T) {
	t.Parallel()
	server, url := testenv.Database(t)
	inner := &harness.StandIn{}
	name := harness.Value[string](t, amendstest.Database(inner, url), `SELECT current_database() FROM amends.identity`)

	inner.Close()

	harness.Expect(t, server, 0, `SELECT count(*) FROM pg_database WHERE datname = $1`, name)
	for _, bad := range []string{"", "postgres://me:secret@local host/"} {
		if text := failure(func(t testing.TB) { amendstest.Database(t, bad) }); !strings.Contains(text, "must look like") || strings.Contains(text, "secret") {
			t.Errorf("%q fails with %s", bad, text)
		}
	}
}

func TestAFailureIsReportedAndASecondDeliveryIsTheSameMessage(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	charge, keys := message.Define[int, string]("Charge"), make(chan string, 10)
	register := func(in *inbox.Inbox) error {
		return inbox.HandleCall(in, charge, func(_ context.Context, m inbox.Message[int]) (string, error) {
			if keys <- m.IdempotencyKey(); m.Attempt < m.Payload {
				return "", errors.New("the gateway is down")
			}
			return "paid", nil
		})
	}
	till := amendstest.NewConsumer(t, db, "till", register)

	if r := till.DeliverTwice(charge.New(2)); string(r.Result) != `"paid"` || len(keys) != 2 || <-keys != <-keys { //nolint:staticcheck // Two receives.
		t.Errorf("the second delivery gives %+v, or had another key", r)
	}
	if r := till.DeliverConcurrently(charge.New(1)); r[0].Verdict != message.Applied || len(keys) != 1 {
		t.Errorf("two replicas give %+v after %d calls", r, len(keys))
	}
	if r := till.Deliver(charge.New(2)); r.Verdict != "" || r.Error != "the gateway is down" {
		t.Errorf("a failure gives %+v", r)
	}
	text := failure(func(t testing.TB) { amendstest.NewConsumer(t, db, "till", register).Deliver(Book.New(Booking{})) })
	if !strings.Contains(text, `no handler is registered for "Book"`) {
		t.Errorf("an unknown type fails with %s", text)
	}
}

func TestASenderShowsWhatWasCommittedAndReportsWhatCannotSettle(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "a", Events: []string{"Book"}}, outbox.Consumer{Name: "b", Events: []string{"Book"}})
	out, later := sender.Outbox, time.Now().Add(time.Hour).Truncate(time.Second)
	check(t, outbox.Listen(out, "desk", func(_ context.Context, _ message.Tx, d outbox.Decision) error {
		return fmt.Errorf("cannot file %s", d.Result)
	}))
	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, event := out.Publish(t.Context(), tx, Book.New(Booking{}), outbox.Key("k"), outbox.NotBefore(later), outbox.Deadline(later))
		id, command := out.Send(t.Context(), tx, "a", Book.New(Booking{}), outbox.ReplyTo("desk", ""))
		return errors.Join(event, command, out.Revoke(t.Context(), tx, id))
	})

	sent := sender.Sent()
	if len(sent) != 3 || sent[0].Key != "k" || !sent[0].NotBefore.Equal(later) || !sent[1].Deadline.Equal(later) || !sent[2].Revoked {
		t.Fatalf("it shows %+v", sent)
	}
	for _, c := range []struct {
		err  error
		want string
	}{
		{sender.Apply(sent[0], nil), "<nil>"},
		{sender.Reject(sent[1], "no"), "no handler is registered for rejected Book"},
		{sender.Apply(sent[2], 7), "cannot file 7"},
		{sender.Reject(sent[2], "no"), "the message is already applied"},
	} {
		if got := fmt.Sprint(c.err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if left := sender.Sent(); len(left) != 1 || left[0].Consumer != sent[1].Consumer {
		t.Errorf("it then shows %+v", left)
	}
}

func TestApplyRunsOnAppliedForAMessageSentFromSQL(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	with, without := amendstest.NewSender(t, db, outbox.Consumer{Name: "a"}), amendstest.NewSender(t, db)
	ping, runs := message.Define[int, int]("Ping"), 0
	check(t, outbox.OnApplied(with.Outbox, ping, func(context.Context, message.Tx, outbox.Applied[int, int]) error {
		runs++
		return nil
	}))
	harness.Exec(t, db, `SELECT amends.send('a', 'Ping', '1') FROM generate_series(1, 2)`)
	sent := with.Sent()

	check(t, with.Apply(sent[0], 1))
	err := without.Apply(sent[1], 1)

	if runs != 1 || fmt.Sprint(err) != "no handler is registered for applied Ping" {
		t.Errorf("the handler ran %d times, and a sender without it got %v", runs, err)
	}
}

func TestSendWorksInATransactionFromPgx(t *testing.T) {
	t.Parallel()
	pq, url := harness.Database(t)
	pgx, err := sql.Open("pgx", url)
	check(t, err)
	defer pgx.Close()

	// The engine may have a pool of its own, or share that of pgx.
	for _, engine := range []*sql.DB{pq, pgx} {
		sender := amendstest.NewSender(t, engine, outbox.Consumer{Name: "theatre", Events: []string{"Book"}})
		out, m := sender.Outbox, Book.New(Booking{"é\x00"})
		check(t, outbox.OnRejected(out, Book, func(context.Context, message.Tx, outbox.Rejected[Booking]) error { return nil }))
		send := func(tx *sql.Tx) error {
			if _, err := out.Send(t.Context(), tx, "nobody", m); !errors.Is(err, outbox.ErrUndeclared) {
				t.Errorf("an undeclared consumer gives %v", err)
			}
			id, one := out.Send(t.Context(), tx, "theatre", m, outbox.Deadline(time.Now().Add(time.Hour)))
			_, many := out.SendMany(t.Context(), tx, slices.Repeat([]outbox.Envelope{{Consumer: "theatre", Message: m}}, 2))
			_, event := out.Publish(t.Context(), tx, m)
			return errors.Join(one, many, event, out.Revoke(t.Context(), tx, id))
		}
		undone := harness.Begin(t, pgx)
		check(t, errors.Join(send(undone), undone.Rollback()))
		if sent := sender.Sent(); len(sent) > 0 {
			t.Fatalf("a rollback leaves %+v", sent)
		}

		harness.InTx(t, pgx, send)

		sent := sender.Sent()
		if len(sent) != 4 || !sent[0].Revoked || string(sent[2].Payload) != `{"Seat":"é\u0000"}` {
			t.Fatalf("a commit leaves %+v", sent)
		}
		check(t, errors.Join(sender.Reject(sent[0], "no"), sender.Apply(sent[1], nil), sender.Apply(sent[2], nil), sender.Apply(sent[3], nil)))
		theatre := amendstest.NewConsumer(t, engine, "theatre", func(in *inbox.Inbox) error {
			return inbox.Handle(in, Book, func(context.Context, message.Tx, inbox.Message[Booking]) (message.None, error) {
				return nil, inbox.Reject("closed")
			})
		})
		if r := theatre.DeliverTwice(m); r.Reason != "closed" {
			t.Errorf("a delivery gives %+v", r)
		}
	}
}
