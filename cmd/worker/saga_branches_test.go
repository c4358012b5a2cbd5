package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestAStuckElementIsShownAndSkippedByItsName(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	type seat = saga.Element[[]string, string]
	refuse := func(passenger, reason string) saga.Action[seat] {
		return saga.Local(func(_ context.Context, _ message.Tx, s *seat) error {
			if *s.Value == passenger {
				return saga.Reject(reason)
			}
			return nil
		})
	}
	seats := saga.ForEach(func(passengers *[]string) []string { return *passengers },
		saga.Step[seat]{Name: "seat", Limit: 1, Do: refuse("third", "the flight is full"), Undo: refuse("second", "it is checked in")})
	engine := saga.New(d.db, saga.Config{Logger: testenv.Logger(t)})
	flight, err := saga.Register(t.Context(), engine, saga.Steps[[]string]{Name: "flight", Steps: []saga.Step[[]string]{seats}})
	harness.Must(t, err)
	harness.InTx(t, d.db, func(tx *sql.Tx) error {
		_, err := flight.Start(t.Context(), tx, "a", []string{"first", "second", "third"})
		return err
	})
	harness.Start(t, engine)

	harness.Await(t, d.db, "stuck", `SELECT status FROM amends.sagas`)
	d.prints("sagas show flight a", "seat[2] was rejected: the flight is full", "undo seat[1]", "it is checked in")
	d.fails("sagas skip flight a seat[0]", `but at ["undo seat[1]"]`)
	d.prints("sagas skip flight a", "Asked to skip")
	harness.Await(t, d.db, "compensated", `SELECT status FROM amends.sagas`)
	d.prints("sagas show flight a", "undo seat[1] skipped", "undo seat[0] done")
}

func TestPurgeCountsTheSagasThatNeverStarted(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `
		WITH saga AS (
			INSERT INTO amends.sagas (name, key, version, status, due_time, mail, create_time)
			VALUES ('flight', 'a', 0, 'unstarted', 'infinity', 1, '2001-01-01') RETURNING id)
		INSERT INTO amends.saga_mail (saga, kind, name, revoked, create_time) SELECT id, 'event', 'Paid', false, '2001-01-01' FROM saga`)

	d.prints("purge --json", `"unstarted":1`)

	harness.Expect(t, d.db, 0, `SELECT count(*) FROM amends.saga_mail`)
}
