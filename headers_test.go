package amends_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// setTenant is the guide's middleware.
func setTenant(ctx context.Context, tx message.Tx, _ message.Work, next func(context.Context) error) error {
	if tx != nil {
		if _, err := tx.ExecContext(ctx, `SELECT set_config('app.tenant', $1, true)`, message.Header(ctx, "tenant")); err != nil {
			return err
		}
	}
	return next(ctx)
}

// newRole creates a role, runs grants with its name for %[1]s, and returns a pool that acts as it.
func newRole(t *testing.T, admin *sql.DB, url, grants string) *sql.DB {
	name := "role_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	harness.Exec(t, admin, fmt.Sprintf(`CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA amends, public TO %[1]s; `+grants, name))
	config, err := pq.NewConfig(url)
	harness.Must(t, err)
	config.Options = "-c role=" + name
	connector, err := pq.NewConnectorConfig(config)
	harness.Must(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestATenantFollowsEveryKindOfHandlerUnderRowLevelSecurity(t *testing.T) {
	admin, url := harness.Database(t)
	db := newRole(t, admin, url, `
		CREATE TABLE visits (tenant text DEFAULT current_setting('app.tenant') CHECK (tenant <> ''), place text, strangers bigint);
		ALTER TABLE visits ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON visits USING (tenant = current_setting('app.tenant'));
		INSERT INTO visits VALUES ('other', 'before', 0);
		GRANT ALL ON ALL TABLES IN SCHEMA amends, public TO %[1]s; GRANT ALL ON ALL SEQUENCES IN SCHEMA amends TO %[1]s`)
	visit := func(ctx context.Context, tx message.Tx, place, tenant string) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO visits SELECT $1::text, $2::text, count(*) FROM visits WHERE tenant <> $1`, tenant, place)
		return err
	}
	var calls sync.Map
	config := greeter(t, testenv.Redis(t).URL())
	config.Middleware = func(ctx context.Context, tx message.Tx, w message.Work, next func(context.Context) error) error {
		if tx == nil {
			calls.Store(string(w.Kind)+" "+message.Header(ctx, "tenant"), true)
		}
		return setTenant(ctx, tx, w, next)
	}
	client := newClient(t, db, config)
	batched, called := message.Define[string, string]("Batched"), message.Define[string, string]("Called")
	flow, err := saga.Register(t.Context(), client.Sagas, saga.Steps[string]{Name: "flow", Steps: []saga.Step[string]{
		{Name: "local", Do: saga.Local(func(ctx context.Context, tx message.Tx, tenant *string) error { return visit(ctx, tx, "step", *tenant) })},
		{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *string) error { return nil })},
		{Name: "command", Do: saga.Remote("greeter", called, func(tenant string) string { return tenant }, nil)},
	}})
	harness.Must(t, errors.Join(err,
		inbox.Handle(client.Inbox, greet, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (string, error) {
			_, sendErr := client.Send(ctx, tx, "greeter", batched.New(m.Payload))
			_, startErr := flow.Start(ctx, tx, m.Payload, m.Payload)
			return "", errors.Join(sendErr, startErr, visit(ctx, tx, "handler", m.Payload))
		}),
		inbox.HandleBatch(client.Inbox, batched, func(ctx context.Context, tx message.Tx, all []inbox.Message[string]) (_ []inbox.Outcome[string], err error) {
			for _, m := range all {
				err = errors.Join(err, visit(ctx, tx, "batch", m.Headers["tenant"]))
			}
			return nil, err
		}),
		inbox.HandleCall(client.Inbox, called, func(context.Context, inbox.Message[string]) (string, error) { return "", nil }),
		outbox.OnApplied(client.Outbox, greet, func(ctx context.Context, tx message.Tx, m outbox.Applied[string, string]) error {
			return visit(ctx, tx, "verdict", m.Payload)
		})))
	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, goErr := client.Send(message.WithHeader(t.Context(), "tenant", `é"a`), tx, "greeter", greet.New(`é"a`))
		_, sqlErr := tx.Exec(`SELECT amends.publish('Greet', '"b"', headers => '{"tenant":"b"}'),
			amends.send('greeter', 'Batched', '""', headers => '{"tenant":"c"}'), amends.send('greeter', 'Batched', '""', headers => '{"tenant":"d"}')`)
		return errors.Join(goErr, sqlErr)
	})

	harness.Start(t, client)

	harness.Await(t, admin, 8, `SELECT count(*) FROM amends.history WHERE headers ? 'tenant'`)
	harness.Expect(t, admin, "batch handler step verdict", `SELECT string_agg(place, ' ' ORDER BY place) FROM visits WHERE tenant = 'é"a'`)
	harness.Expect(t, admin, 11, `SELECT count(*) FROM visits WHERE strangers = 0`)
	harness.Expect(t, admin, 0, `SELECT sum(failures) FROM amends.history`)
	for _, want := range []string{"handler b", "saga step b"} {
		if _, ok := calls.Load(want); !ok {
			t.Errorf("the middleware did not wrap the call of %s", want)
		}
	}
}

func TestBadHeadersAreRefused(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	tooMany := map[string]string{}
	for i := range message.MaxHeaders + 1 {
		tooMany[fmt.Sprint(i)] = ""
	}
	for _, headers := range []map[string]string{
		tooMany, {"a": strings.Repeat("x", message.MaxHeaderBytes)}, {"": "x"}, {"a=b": "x"}, {"a": "\x00"}, {"a": "x\n"}, {"a": "\u0085"},
	} {
		harness.InTx(t, db, func(tx *sql.Tx) error {
			if _, err := client.Send(message.WithHeaders(t.Context(), headers), tx, "greeter", greet.New("")); !errors.Is(err, message.ErrInvalid) {
				t.Errorf("%.20q: got %v", headers, err)
			}
			_, err := client.Send(message.WithHeader(t.Context(), "a", strings.Repeat("x", message.MaxHeaderBytes-1)), tx, "greeter", greet.New(""))
			return err
		})
		text, err := json.Marshal(headers)
		harness.Must(t, err)
		if _, err := db.Exec(`SELECT amends.send('greeter', 'Greet', '1', headers => $1)`, string(text)); pg.SQLState(err) != "22023" {
			t.Errorf("%.20q from SQL: got %v", headers, err)
		}
	}
}

func TestARelayThatKnowsNoHeadersCannotClaimAMessageThatHasThem(t *testing.T) {
	db, _ := harness.Database(t)
	send(t, newClient(t, db, greeter(t, testenv.Redis(t).URL())))
	const claim = `UPDATE amends.outbox SET attempt = attempt + 1, send_time = now()`
	harness.Exec(t, db, claim)
	harness.Exec(t, db, `SELECT amends.send('greeter', 'Greet', '1', headers => '{"tenant":"a"}')`)

	_, err := db.Exec(claim)

	wantError(t, err, "headers_need_a_newer_relay")
}
