package amends_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var greet = message.Define[string, string]("Greet")

// greeter is the config of a service that sends to itself.
func greeter(t *testing.T, redisURL string) amends.Config {
	redis, err := redispub.Open(redisURL)
	harness.Must(t, err)
	t.Cleanup(func() { _ = redis.Close() })
	return amends.Config{
		Name: "greeter", Transport: redis, Logger: testenv.Logger(t),
		Consumers: []outbox.Consumer{{Name: "greeter", Events: []string{greet.Name()}, ResendAfter: 100 * time.Millisecond}},
	}
}

func newClient(t *testing.T, db *sql.DB, config amends.Config) *amends.Client {
	client, err := amends.New(db, config)
	harness.Must(t, err)
	return client
}

func sayHello(_ context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
	return "Hello, " + m.Payload, nil
}

func send(t *testing.T, client *amends.Client) (id uuid.UUID) {
	harness.Must(t, client.InTx(t.Context(), func(tx *sqlx.Tx) (err error) {
		id, err = client.Send(t.Context(), tx, "greeter", greet.New("world"))
		return err
	}))
	return id
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestTheFirstSendOrPublishNeedsNoRun(t *testing.T) {
	for _, event := range []bool{false, true} {
		db, _ := harness.Database(t)
		client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
		harness.InTx(t, db, func(tx *sql.Tx) (err error) {
			if event {
				_, err = client.Publish(t.Context(), tx, greet.New("world"))
			} else {
				_, err = client.Send(t.Context(), tx, "greeter", greet.New("world"))
			}
			return err
		})

		harness.Must(t, inbox.Handle(client.Inbox, greet, sayHello))
		harness.Start(t, client)

		harness.Await(t, db, 1, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
		harness.Await(t, db, 2, `SELECT count(*) FROM amends.jobs`)
	}
}

func TestASendAfterARestartNeedsNoSecondConnection(t *testing.T) {
	db, _ := harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	harness.Must(t, newClient(t, db, config).Declare(t.Context()))
	db.SetMaxOpenConns(1)

	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, err := newClient(t, db, config).Send(t.Context(), tx, "greeter", greet.New("world"))
		return err
	})

	harness.Expect(t, db, 1, `SELECT count(*) FROM amends.outbox`)
}

func TestAnEventIsRefusedIfItsSnapshotLacksTheRoute(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	harness.Must(t, err)
	defer tx.Rollback()

	if _, err := client.Publish(t.Context(), tx, greet.New("world")); !errors.Is(err, outbox.ErrUndeclared) {
		t.Errorf("got %v, want ErrUndeclared", err)
	}
}

func TestInTxKeepsTheDatabasesIsolationAndRollsBackOnError(t *testing.T) {
	admin, url := harness.Database(t)
	harness.Exec(t, admin, `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	db, err := amends.OpenPostgres(url)
	harness.Must(t, err)
	defer db.Close()
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	var level string
	refusal := errors.New("changed my mind")

	err = client.InTx(t.Context(), func(tx *sqlx.Tx) error {
		_, err := client.Send(t.Context(), tx, "greeter", greet.New("world"))
		harness.Must(t, errors.Join(err, tx.GetContext(t.Context(), &level, `SHOW transaction_isolation`)))
		return refusal
	})

	if !errors.Is(err, refusal) || amends.IsOutage(err) || level != "serializable" {
		t.Errorf("got %v at level %q", err, level)
	}
	harness.Expect(t, db, 0, `SELECT count(*) FROM amends.outbox`)
}

func TestReadyNeedsOnlyAWritableDatabase(t *testing.T) {
	admin, url := harness.Database(t)
	db, err := amends.OpenPostgres(url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	redis := testenv.Redis(t)
	redis.Kill()
	client := newClient(t, db, greeter(t, redis.URL()))
	harness.Must(t, inbox.Handle(client.Inbox, greet, sayHello))
	wantError(t, client.Ready(), "not running")

	harness.Start(t, client)
	testenv.Eventually(t, "ready without Redis", func() bool { return client.Ready() == nil })
	// The client is ready before its inbox has tried Redis.
	testenv.Eventually(t, "Redis is named as the cause", func() bool {
		err := client.Delivering()
		if err == nil {
			t.Fatal("it is delivering without Redis")
		}
		return strings.Contains(err.Error(), "Redis")
	})
	send(t, client)

	harness.Must(t, redis.Start())
	harness.Await(t, db, 1, `SELECT count(*) FROM amends.history`)
	testenv.Eventually(t, "delivering", func() bool { return client.Delivering() == nil })

	harness.Exec(t, admin, `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database()); END $$`)
	harness.Exec(t, admin, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'amends'`)
	testenv.Eventually(t, "unready on a read-only database", func() bool {
		err := client.Ready()
		return err != nil && strings.Contains(err.Error(), "read-only")
	})
}

func TestMistakesAreReportedAtStart(t *testing.T) {
	db, _ := harness.Database(t)
	good := greeter(t, testenv.Redis(t).URL())
	for want, change := range map[string]func(*amends.Config){
		"resend job":      func(c *amends.Config) { c.Resend = "soon" },
		"sends to itself": func(c *amends.Config) { c.Mode = message.Streams },
		"consumer":        func(c *amends.Config) { c.Consumers = []outbox.Consumer{{}} },
		"both jobs off":   func(c *amends.Config) { c.Resend, c.Purge, c.InboxRetention = amends.Off, amends.Off, time.Hour },
	} {
		config := good
		change(&config)
		_, err := amends.New(db, config)
		wantError(t, err, want)
	}

	nameless := newClient(t, db, amends.Config{Transport: good.Transport})
	harness.Must(t, inbox.Handle(nameless.Inbox, greet, sayHello))
	wantError(t, nameless.Run(t.Context()), "no Config.Name")

	client := newClient(t, db, good)
	_, err := saga.Register(t.Context(), client.Sagas, saga.Steps[string]{Name: "welcome", Steps: []saga.Step[string]{
		{Name: "greet", Do: saga.Remote("greter", greet, func(name string) string { return name }, nil)},
	}})
	harness.Must(t, err)
	wantError(t, client.Run(t.Context()), `saga "welcome" has a step for "greter"`)

	empty, _ := testenv.Database(t)
	if err := newClient(t, empty, good).Run(t.Context()); !errors.Is(err, schema.ErrTooOld) {
		t.Errorf("on a database with no tables, Run returned %v", err)
	}
}

func TestOnFailureGetsEachFailureAndSurvivesAPanic(t *testing.T) {
	db, _ := harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	config.Consumers[0].RetryAfter, config.Consumers[0].MaxFailures = time.Millisecond, 2
	failures := make(chan outbox.Failure, 10)
	config.OnFailure = func(_ context.Context, f outbox.Failure) {
		failures <- f
		panic("a bug in the hook")
	}
	client := newClient(t, db, config)
	harness.Must(t, inbox.Handle(client.Inbox, greet, func(context.Context, message.Tx, inbox.Message[string]) (string, error) {
		return "", errors.New("no voice")
	}))
	harness.Start(t, client)

	id := send(t, client)

	for _, dead := range []bool{false, true} {
		if f := <-failures; f.ID != id || f.Consumer != "greeter" || f.Type != "Greet" || !strings.Contains(f.Error, "no voice") || f.Dead != dead {
			t.Errorf("got %+v, want Dead = %t", f, dead)
		}
	}
	harness.Exec(t, db, `INSERT INTO amends.outbox (message_id, consumer, type, payload) VALUES (gen_random_uuid(), 'nobody', 'Greet', '1')`)
	if f := <-failures; f.Consumer != "nobody" || !f.Dead {
		t.Errorf("for a row with no consumer, got %+v", f)
	}
}

func TestOnStuckNamesTheSagaAndTheCause(t *testing.T) {
	db, _ := harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	stuck := make(chan saga.StuckSaga, 10)
	config.OnStuck = func(_ context.Context, s saga.StuckSaga) { stuck <- s }
	client := newClient(t, db, config)
	returning := func(err error) saga.Action[string] {
		return saga.Local(func(context.Context, message.Tx, *string) error { return err })
	}
	trip, err := saga.Register(t.Context(), client.Sagas, saga.Steps[string]{Name: "trip", Steps: []saga.Step[string]{
		{Name: "book", Do: returning(nil), Undo: returning(saga.Reject("no refunds"))},
		{Name: "pay", Do: returning(saga.Reject("declined"))},
	}})
	harness.Must(t, err)
	harness.Start(t, client)

	harness.Must(t, client.InTx(t.Context(), func(tx *sqlx.Tx) error {
		_, err := trip.Start(t.Context(), tx, "trip-1", "")
		return err
	}))

	if s := <-stuck; s.Name != "trip" || s.Key != "trip-1" || !strings.Contains(s.Task, "book") || !strings.Contains(s.Error, "no refunds") {
		t.Errorf("got %+v", s)
	}
	harness.Expect(t, db, "stuck", `SELECT status FROM amends.sagas`)
}
