package topology

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func encodedDatabase(t *testing.T, pg *servers.Postgres, name, encoding string) *sql.DB {
	open := func(name string) *sql.DB {
		db, err := sql.Open("postgres", pg.URL(name))
		harness.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	harness.Exec(t, open("postgres"), fmt.Sprintf(`CREATE DATABASE %q ENCODING '%s' TEMPLATE template0`, name, encoding))
	return open(name)
}

func TestEncodings(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	pg := testenv.Postgres(t)

	t.Run("a new LATIN1 database is refused", func(t *testing.T) {
		db := encodedDatabase(t, pg, "new", "LATIN1")
		if err := schema.Migrate(t.Context(), db); err == nil || !strings.Contains(err.Error(), "encoding is LATIN1") {
			t.Errorf("got %v, want a refusal that names the encoding", err)
		}
		harness.Expect(t, db, true, `SELECT to_regnamespace('amends') IS NULL`)
	})

	const text = "é \\ 5 € 😀 \u2028"
	for encoding, stored := range map[string]string{
		"SQL_ASCII": text,
		"LATIN1":    `é \ 5 \u20ac \ud83d\ude00 \u2028`,
		"WIN1252":   `é \ 5 € \ud83d\ude00 \u2028`,
	} {
		t.Run("every verdict arrives in "+encoding, func(t *testing.T) {
			db := encodedDatabase(t, pg, encoding, encoding)
			if encoding != "SQL_ASCII" {
				harness.MigrateAsFirstRelease(t, db)
			}
			harness.Must(t, schema.Migrate(t.Context(), db))
			verdictsArrive(t, db, text, stored)
			sagaCompensates(t, db, text, stored)
			foreignCorrelationIDIsAdmitted(t, db)
		})
	}
}

// verdictsArrive has db send to itself, and answer with text as a result, a
// reason and an error.
func verdictsArrive(t *testing.T, db *sql.DB, text, stored string) {
	transport, err := redispub.Open(testenv.Redis(t).URL())
	harness.Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	ask := message.Define[string, string]("Ask")

	in := inbox.New(db, transport, inbox.Config{Consumer: "shop", Logger: testenv.Logger(t)})
	harness.Must(t, inbox.Handle(in, ask, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
		switch m.Payload {
		case "reject":
			return "", inbox.Reject(text)
		case "fail":
			return "", errors.New(text)
		}
		return text, nil
	}))
	harness.Start(t, in)

	out := outbox.New(db, transport, outbox.Config{Logger: testenv.Logger(t)})
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "shop", MaxFailures: 1, ResendAfter: time.Hour}))
	results := make(chan string, 10)
	harness.Must(t, outbox.OnApplied(out, ask, func(_ context.Context, _ message.Tx, m outbox.Applied[string, string]) error {
		results <- m.Result
		return nil
	}))
	harness.Must(t, outbox.OnRejected(out, ask, func(context.Context, message.Tx, outbox.Rejected[string]) error { return nil }))
	harness.Start(t, out)
	for _, payload := range []string{"apply", "reject", "fail"} {
		harness.InTx(t, db, func(tx *sql.Tx) error {
			_, err := out.Send(t.Context(), tx, "shop", ask.New(payload))
			return err
		})
	}

	harness.Await(t, db, 2, `SELECT count(*) FROM amends.history`)
	harness.Expect(t, db, stored, `SELECT reason FROM amends.history WHERE verdict = 'rejected'`)
	if result := <-results; result != text {
		t.Errorf("the result is %q, want %q", result, text)
	}
	harness.Await(t, db, true, `SELECT count(*) = 1 FROM amends.outbox WHERE state = 'dead' AND strpos(error, $1) > 0`, stored)
}

// foreignCorrelationIDIsAdmitted sends to db from a UTF8 database, with a correlation id
// that db's encoding may lack.
func foreignCorrelationIDIsAdmitted(t *testing.T, db *sql.DB) {
	transport, err := redispub.Open(testenv.Redis(t).URL())
	harness.Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	note := message.Define[string, message.None]("Note")
	in := inbox.New(db, transport, inbox.Config{Consumer: "notes", Logger: testenv.Logger(t)})
	harness.Must(t, inbox.Handle(in, note, func(context.Context, message.Tx, inbox.Message[string]) (message.None, error) { return nil, nil }))
	harness.Start(t, in)

	sender, _ := testenv.Database(t)
	harness.Must(t, schema.Migrate(t.Context(), sender))
	out := outbox.New(sender, transport, outbox.Config{Logger: testenv.Logger(t)})
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "notes"}))
	harness.Start(t, out)
	harness.InTx(t, sender, func(tx *sql.Tx) error {
		_, err := out.Send(t.Context(), tx, "notes", note.New(""), outbox.CorrelationID("注文-1"))
		return err
	})

	harness.Await(t, sender, 1, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
}

// sagaCompensates runs a saga that keeps text in its data, and is rejected with it.
func sagaCompensates(t *testing.T, db *sql.DB, text, stored string) {
	engine := saga.New(db, saga.Config{Logger: testenv.Logger(t)})
	booking, err := saga.Register(t.Context(), engine, saga.Steps[string]{Name: "booking", Steps: []saga.Step[string]{
		{Name: "quote", Do: saga.Call(func(_ context.Context, _ saga.Attempt, data *string) error {
			*data = text
			return nil
		})},
		{Name: "pay", Do: saga.Call(func(_ context.Context, _ saga.Attempt, data *string) error { return saga.Reject(*data) })},
	}})
	harness.Must(t, err)
	harness.Start(t, engine)
	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, err := booking.Start(t.Context(), tx, "1", "")
		return err
	})
	harness.Await(t, db, "compensated", `SELECT status FROM amends.sagas`)
	harness.Expect(t, db, stored, `SELECT detail FROM amends.saga_history WHERE subject = 'pay' AND what = 'rejected'`)
}
