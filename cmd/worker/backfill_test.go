package main

import (
	"database/sql"
	"testing"

	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestABackfillSendsEachRetainedEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	d := operator{t: t, db: db}
	d.prints("consumers add old")
	d.prints("consumers add new")
	publish := func(tx *sql.Tx, n int) error {
		ctx := message.WithHeader(t.Context(), "tenant", "a")
		_, err := outbox.New(db, nil, outbox.Config{}).Publish(ctx, tx, message.Message{Type: "Placed", Payload: n}, outbox.Key("k"))
		return err
	}
	commit := func(n int) { harness.InTx(t, db, func(tx *sql.Tx) error { return publish(tx, n) }) }
	commit(0)
	harness.Exec(t, db, `UPDATE amends.unrouted SET create_time = now() - interval '2 hours'`)
	commit(1)
	d.prints("consumers route old Placed")
	commit(2)
	harness.Exec(t, db, `SELECT amends.settle_applied('old', array_agg(message_id), '{}', '{}') FROM amends.outbox`)
	harness.Exec(t, db, `SELECT amends.publish('Placed', '3', key => 'k', headers => '{"tenant":"a"}'), amends.send('old', 'Placed', '"command"')`)
	late, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	harness.Must(t, err)
	_, err = late.Exec(`SELECT 1`)
	harness.Must(t, err)

	done := make(chan struct{})
	go func() {
		defer close(done)
		d.prints("consumers route new Placed --since 1h")
	}()
	harness.Await(t, db, 2, `SELECT count(*) FROM amends.routes`)
	harness.Must(t, publish(late, 4))
	harness.Must(t, late.Commit())
	<-done
	d.prints("consumers route new Placed --since 1h")
	d.prints("consumers route old Placed --since 1h")

	const sent = `SELECT string_agg(payload::text, ' ' ORDER BY id) FROM amends.outbox WHERE consumer = $1 AND key = 'k' AND headers ->> 'tenant' = 'a'`
	harness.Expect(t, db, "1 2 3 4", sent, "new")
	harness.Expect(t, db, "3 4 1", sent, "old")
	harness.Expect(t, db, 4, `SELECT count(*) FROM amends.outbox WHERE consumer = 'new'`)
	harness.Expect(t, db, 1, `SELECT count(*) FROM amends.outbox o JOIN amends.history h USING (message_id) WHERE o.create_time > h.settle_time`)
	harness.Expect(t, db, "0", `SELECT string_agg(payload::text, ' ') FROM amends.unrouted`)
}

func TestAnUnrouteSurvivesThePublishersRestart(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	d := operator{t: t, db: db}
	restartAndPublish := func() {
		client, err := amends.New(db, amends.Config{Consumers: []outbox.Consumer{{Name: "mail", Events: []string{"Placed"}}}})
		harness.Must(t, err)
		harness.InTx(t, db, func(tx *sql.Tx) error {
			_, err := client.Publish(t.Context(), tx, message.Message{Type: "Placed"})
			return err
		})
		harness.Must(t, client.Declare(t.Context()))
	}
	restartAndPublish()

	d.prints("consumers unroute mail Placed")
	restartAndPublish()
	harness.Expect(t, db, 0, `SELECT count(*) FROM amends.routes`)

	d.prints("consumers route mail Placed")
	restartAndPublish()
	harness.Expect(t, db, 2, `SELECT count(*) FROM amends.outbox`)
}

func TestMessagesAreShownAndListedByHeader(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	d := operator{t: t, db: db}
	d.prints("consumers add mail")
	harness.Exec(t, db, `SELECT amends.send('mail', 'Welcome', '1', headers => '{"tenant":"a,b=c", "user":"7"}')`)

	d.prints("messages list --header tenant=a,b=c --header user=7", "Welcome")
	d.prints("messages list --header tenant=a", "No message matches.")
	d.prints("messages show 1", "header: tenant=a,b=c", "header: user=7")

	harness.Exec(t, db, `SELECT amends.send('mail', 'Welcome', '2', headers => '{"user":"8"}'), amends.send('mail', 'Welcome', '3')`)
	d.prints("messages revoke --header user=8 --yes", "revoke 1 message")
	d.prints("messages revoke 1 --header user=7 --dry-run", "Would revoke 1 message")
	d.fails("messages revoke 1 --header user=8", "does not match")
	harness.Expect(t, db, "2", `SELECT string_agg(payload::text, ' ') FROM amends.outbox WHERE revoked`)
}
