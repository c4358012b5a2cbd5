package main

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// trips registers a saga that books and then waits to be paid, and starts one for
// each key. Undoing a booking is refused until fixed.
func (d operator) trips(fixed *atomic.Bool, keys ...string) *saga.Engine {
	d.t.Helper()
	engine := saga.New(d.db, saga.Config{Logger: testenv.Logger(d.t)})
	paid := message.Define[string, message.None]("Paid")
	events := []saga.Event{saga.Correlate(paid, func(key string) string { return key })}
	trip, err := saga.Register(d.t.Context(), engine, saga.Steps[int]{Name: "trip", Events: events, Steps: []saga.Step[int]{
		{
			Name: "book",
			Do:   saga.Local(func(context.Context, message.Tx, *int) error { return nil }),
			Undo: saga.Local(func(context.Context, message.Tx, *int) error {
				if fixed.Load() {
					return nil
				}
				return inbox.Reject("the operator is closed")
			}),
		},
		{Name: "pay", Do: saga.Await[int](paid, nil), Timeout: time.Hour},
	}})
	harness.Must(d.t, err)
	for _, key := range keys {
		harness.InTx(d.t, d.db, func(tx *sql.Tx) error {
			_, err := trip.Start(d.t.Context(), tx, key, 7)
			return err
		})
	}
	return engine
}

func TestStuckSagasAreTakenToTheirEndsAndPurgedToTheirMarkers(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	var fixed atomic.Bool
	harness.Start(t, d.trips(&fixed, "a", "b", "c"))
	harness.Await(t, d.db, 3, `SELECT count(*) FROM amends.sagas WHERE state = 'pay'`)
	d.prints("sagas show trip a", "status: running state: pay", "changed: 20", "data: 7", "TIMER FIRES timeout 20")
	d.prints("sagas graph trip", `flowchart TD n0["book<br>(local)"]`)
	d.prints("sagas graph trip 1 --json", `{"name":"undo book","status":"compensating"`)

	d.prints("sagas cancel trip a --reason fraud --operator ops", "Asked to cancel")
	d.prints("sagas cancel trip b --json", `{"verb":"cancel","name":"trip","key":"b"}`)
	harness.Await(t, d.db, 2, `SELECT count(*) FROM amends.sagas WHERE status = 'stuck'`)
	d.prints("status", "Problem (stuck): Version 1 of saga trip has 2 stuck instances", "worker sagas list --name trip --status stuck")
	d.prints("sagas list --name trip --status STUCK --limit 1", "trip b 1 stuck undo book", "the operator is closed", "There are more")
	d.prints("sagas show trip a", "fraud", "COMPENSATION FAILURE", "undo book yes", "ops cancel saga trip a")

	for line, cause := range map[string]string{
		"retry trip c":        "not stuck",
		"skip trip a pay":     `but at ["undo book"]`,
		"cancel trip z":       "not found",
		"show trop a":         "not found",
		"graph trip 2":        "not found",
		"list --status stale": "running, compensating",
	} {
		d.fails("sagas "+line, cause)
	}
	d.prints("sagas skip trip a", "Asked to skip")
	harness.Await(t, d.db, "compensated", `SELECT status FROM amends.sagas WHERE key = 'a'`)
	fixed.Store(true)
	d.prints("sagas retry trip b", "Asked to retry")
	harness.Await(t, d.db, "compensated", `SELECT status FROM amends.sagas WHERE key = 'b'`)
	harness.Expect(t, d.db, "cancel trip a, cancel trip b, skip trip a, retry trip b",
		`SELECT string_agg(verb || ' ' || subject, ', ' ORDER BY id) FROM amends.actions WHERE kind = 'saga'`)

	harness.Exec(t, d.db, `UPDATE amends.sagas SET update_time = '2001-01-01' WHERE key IN ('a', 'c')`)
	d.prints("purge --json", `"sagas":1`)
	d.prints("sagas show trip a", "status: compensated", "history has been purged")
	harness.Expect(t, d.db, "b c", `SELECT string_agg(key, ' ' ORDER BY key) FROM amends.sagas WHERE id IN (SELECT saga FROM amends.saga_history)`)
}

func TestARequestToASagaStandsOnlyWithItsRecord(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a")
	harness.Exec(t, d.db, `ALTER TABLE amends.actions ADD CONSTRAINT full_up CHECK (kind <> 'saga')`)

	d.fails("sagas cancel trip a", "full_up")

	harness.Expect(t, d.db, 0, `SELECT count(*) FROM amends.saga_mail`)
}

func TestJSONHasItsTimesInUTCWhateverTheDatabasesZone(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a")
	id := d.put(`state = 'dead'`)
	d.prints("messages retry "+id, "Retried")
	tokyo, err := sql.Open("postgres", d.url+"&timezone=Asia/Tokyo")
	harness.Must(t, err)
	defer tokyo.Close()
	d.db = tokyo
	harness.Expect(t, tokyo, "Asia/Tokyo", `SHOW timezone`)

	for _, line := range []string{"status", "actions", "messages show " + id, "trace " + id, "sagas list", "sagas show trip a"} {
		if got, err := d.run(line + " --json"); err != nil || !strings.Contains(got, `Z"`) || strings.Contains(got, "+09:00") {
			t.Errorf("worker %s: got %v: %s", line, err, got)
		}
	}
}
