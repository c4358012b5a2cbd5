package amends_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// sendOnlyGrants are those that the manual gives a role that only sends.
const sendOnlyGrants = `
	GRANT SELECT ON amends.consumers, amends.routes TO %[1]s;
	GRANT INSERT ON amends.outbox, amends.unrouted TO %[1]s;
	GRANT USAGE ON SEQUENCE amends.outbox_id TO %[1]s`

func TestAConcurrentRepeatWaitsForItsKeyAndGetsTheFirstID(t *testing.T) {
	admin, url := harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	harness.Must(t, newClient(t, admin, config).Declare(t.Context()))
	db := newRole(t, admin, url, sendOnlyGrants)
	client := newClient(t, db, config)

	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		begin := func() *sql.Tx {
			tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: level})
			harness.Must(t, err)
			return tx
		}
		send := func(tx *sql.Tx, key, payload string) (uuid.UUID, error) {
			return client.Send(t.Context(), tx, "greeter", greet.New(payload), outbox.IdempotencyKey(level.String()+key))
		}
		first, second := begin(), begin()
		id, err := send(first, "a", "x")
		harness.Must(t, err)
		_, err = send(second, "b", "x")
		harness.Must(t, err)
		repeated := make(chan uuid.UUID, 1)
		go func() {
			id, err := send(second, "a", "x")
			if err != nil {
				t.Error(err)
			}
			repeated <- id
		}()
		harness.Await(t, admin, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)
		harness.Must(t, first.Commit())

		if got := <-repeated; got != id {
			t.Errorf("%s: got %s, want %s", level, got, id)
		}
		if _, err := send(second, "a", "y"); !errors.Is(err, outbox.ErrKeyReused) || !errors.Is(err, message.ErrInvalid) {
			t.Errorf("%s: got %v for another payload", level, err)
		}
		harness.Must(t, second.Commit())
		harness.Expect(t, db, id, `SELECT amends.send('greeter', 'Greet', ' "x"', idempotency_key => $1)`, level.String()+"a")
	}
	harness.Expect(t, admin, 6, `SELECT count(*) FROM amends.outbox`)
}

func TestAKeyExistsOnlyWithItsMessageAndForTheRetention(t *testing.T) {
	admin, url := harness.Database(t)
	db := newRole(t, admin, url, sendOnlyGrants)
	out := outbox.New(db, nil, outbox.Config{})
	var id uuid.UUID
	harness.InTx(t, db, func(tx *sql.Tx) (err error) {
		if _, err := out.Send(t.Context(), tx, "nobody", greet.New("x"), outbox.IdempotencyKey("k")); !errors.Is(err, outbox.ErrUndeclared) {
			t.Errorf("got %v", err)
		}
		id, err = out.Publish(t.Context(), tx, greet.New("\x00"), outbox.IdempotencyKey("k"))
		return err
	})
	harness.Expect(t, db, id, `SELECT amends.publish('Greet', '"\u0000"', idempotency_key => 'k')`)
	if _, err := db.Exec(`SELECT amends.publish('Greet', '2', idempotency_key => 'k')`); pg.SQLState(err) != "22023" {
		t.Errorf("got %v for another payload", err)
	}
	harness.Expect(t, admin, 1, `SELECT count(*) FROM amends.unrouted`)

	reader := newRole(t, admin, url, ``)
	harness.Expect(t, reader, 0, `SELECT count(*) FROM amends.sender_keys`)
	if _, err := reader.Exec(`INSERT INTO amends.sender_keys VALUES ('', 'x', gen_random_uuid(), '')`); err == nil {
		t.Error("a role that cannot send has stored a key")
	}

	harness.Exec(t, admin, `UPDATE amends.idempotency_keys SET create_time = now() - interval '2 hours'`)
	harness.Exec(t, db, `SELECT amends.publish('Greet', '1', idempotency_key => 'recent')`)
	purged, err := jobs.Purge(t.Context(), admin, jobs.Config{HistoryRetention: time.Hour})
	if err != nil || purged.IdempotencyKeys != 1 {
		t.Errorf("purged %+v, %v", purged, err)
	}
	harness.Expect(t, admin, "recent", `SELECT string_agg(key, ' ') FROM amends.idempotency_keys`)
}

func TestAKeyOutlastsTheRetentionWhileItsMessageWaits(t *testing.T) {
	db, _ := harness.Database(t)
	harness.Must(t, outbox.New(db, nil, outbox.Config{}).Declare(t.Context(), outbox.Consumer{Name: "greeter"}))
	const send = `SELECT amends.send('greeter', 'Greet', '1', idempotency_key => 'k')`
	id := harness.Value[uuid.UUID](t, db, send)
	harness.Exec(t, db, `UPDATE amends.idempotency_keys SET create_time = now() - interval '2 hours'`)

	_, err := jobs.Purge(t.Context(), db, jobs.Config{HistoryRetention: time.Hour})

	harness.Must(t, err)
	harness.Expect(t, db, id, send)
}
