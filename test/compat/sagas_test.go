package compat

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

// A trip's name is its key, and says where the recording leaves it.
type trip struct {
	Name string
	Room int
}

var (
	bookRoom   = message.Define[trip, int]("BookRoom")
	cancelRoom = message.Define[trip, message.None]("CancelRoom")
	approved   = message.Define[string, message.None]("Approved")
)

const (
	tripStates    = `SELECT string_agg(concat_ws(' ', key, status), ', ' ORDER BY key) FROM amends.sagas`
	recordedTrips = "approved-early unstarted, awaiting running, booking running, done completed, " +
		"in-doubt running, just-started running, stuck stuck"
)

// An agency is a user's program, with a saga that has each kind of step. Releases
// have stored instances of it, so the saga's shape must not change.
type agency struct {
	*site
	// faulty is set while recording, to hold two of the trips up.
	faulty bool

	transport message.Transport
	in        *inbox.Inbox
	out       *outbox.Outbox
	engine    *saga.Engine
	trips     *saga.Saga[trip]
	resend    *jobs.Scheduler
}

func (a *agency) definition() saga.Steps[trip] {
	whole := func(t trip) trip { return t }
	return saga.Steps[trip]{
		Name:   "trip",
		Events: []saga.Event{saga.Correlate(approved, func(name string) string { return name })},
		Retry:  saga.Retry{Attempts: 1_000_000, After: 100 * time.Millisecond, MaxWait: 100 * time.Millisecond},
		Steps: []saga.Step[trip]{
			{Name: "seat", Do: saga.Local(holdSeat), Undo: saga.Local(a.freeSeat)},
			{
				Name: "room",
				Do:   saga.Remote("hotel", bookRoom, whole, func(t *trip, room int) { t.Room = room }),
				Undo: saga.Remote("hotel", cancelRoom, whole, nil),
			},
			{Name: "pay", Do: saga.Call(a.pay)},
			{Name: "approval", Do: saga.Await[trip](approved, nil)},
		},
	}
}

func holdSeat(ctx context.Context, tx message.Tx, t *trip) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO seats VALUES ($1)`, t.Name)
	return err
}

func (a *agency) freeSeat(ctx context.Context, tx message.Tx, t *trip) error {
	if a.faulty {
		return saga.Reject("the airline is closed")
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM seats WHERE trip = $1`, t.Name)
	return err
}

// pay charges once for each idempotency key, so a key that changed would charge twice.
func (a *agency) pay(ctx context.Context, attempt saga.Attempt, t *trip) error {
	if t.Name == "stuck" {
		return saga.Reject("the card was declined")
	}
	_, err := a.db.ExecContext(ctx, `INSERT INTO charges VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, attempt.IdempotencyKey, t.Name, t.Room)
	if err == nil && a.faulty && t.Name == "in-doubt" {
		return errors.New("the gateway's reply was lost")
	}
	return err
}

func book(ctx context.Context, tx message.Tx, m inbox.Message[trip]) (room int, err error) {
	err = tx.QueryRowContext(ctx, `INSERT INTO rooms (trip) VALUES ($1) RETURNING room`, m.Payload.Name).Scan(&room)
	return room, err
}

func cancel(ctx context.Context, tx message.Tx, m inbox.Message[trip]) (message.None, error) {
	_, err := tx.ExecContext(ctx, `DELETE FROM rooms WHERE room = $1`, m.Payload.Room)
	return nil, err
}

// open migrates the database and sets the parts up, but runs none.
func (a *agency) open() {
	t, log := a.t, testenv.Logger(a.t)
	harness.Must(t, schema.Migrate(t.Context(), a.db))
	redis, err := redispub.Open(a.redis.URL())
	harness.Must(t, err)
	t.Cleanup(func() { _ = redis.Close() })
	a.transport = redis

	a.in = inbox.New(a.db, redis, inbox.Config{Consumer: "hotel", Logger: log})
	a.out = outbox.New(a.db, redis, outbox.Config{Logger: log})
	a.engine = saga.New(a.db, saga.Config{Outbox: a.out, Logger: log})
	harness.Must(t, inbox.Handle(a.in, bookRoom, book))
	harness.Must(t, inbox.Handle(a.in, cancelRoom, cancel))
	harness.Must(t, a.out.Declare(t.Context(), outbox.Consumer{Name: "hotel", ResendAfter: 500 * time.Millisecond}))
	a.trips, err = saga.Register(t.Context(), a.engine, a.definition())
	harness.Must(t, err)
	a.resend, err = jobs.New(a.db, jobs.Config{Resend: "100ms", Logger: log})
	harness.Must(t, err)
}

func (a *agency) begin(names ...string) {
	for _, name := range names {
		harness.InTx(a.t, a.db, func(tx *sql.Tx) error {
			_, err := a.trips.Start(a.t.Context(), tx, name, trip{Name: name})
			return err
		})
	}
}

func (a *agency) approve(names ...string) {
	for _, name := range names {
		harness.InTx(a.t, a.db, func(tx *sql.Tx) error { return a.engine.Deliver(a.t.Context(), tx, approved.New(name)) })
	}
}

func TestAReleasesSagasAreFinished(t *testing.T) { forEachRelease(t, recordSagas, finishSagas) }

func recordSagas(t *testing.T, r release) {
	a := &agency{site: newSite(t, testenv.Redis(t)), faulty: true}
	harness.Exec(t, a.db, `
		CREATE TABLE seats (trip text);
		CREATE TABLE rooms (room serial, trip text);
		CREATE TABLE charges (key text PRIMARY KEY, trip text, room integer)`)
	a.open()
	stopHotel, stopOutbox := harness.Start(t, a.in), harness.Start(t, a.out)
	stopEngine, stopResend := harness.Start(t, a.engine), harness.Start(t, a.resend)

	a.begin("done", "awaiting", "in-doubt", "stuck")
	a.approve("done", "approved-early")
	harness.Await(t, a.db, "approved-early unstarted, awaiting running, done completed, in-doubt running, stuck stuck", tripStates)
	harness.Await(t, a.db, "approval", `SELECT state FROM amends.sagas WHERE key = 'awaiting'`)
	harness.Await(t, a.db, 3, `SELECT count(*) FROM charges`)
	harness.Await(t, a.db, 0, `SELECT count(*) FROM amends.outbox`)

	stopHotel()
	a.begin("booking")
	harness.Await(t, a.db, 1, `SELECT count(*) FROM amends.outbox WHERE attempt > 0`)
	stopEngine()
	stopResend()
	stopOutbox()
	a.begin("just-started")
	r.write(t, "sagas.sql", a.dump())
}

func finishSagas(t *testing.T, r release) {
	a := &agency{site: newSite(t, testenv.Redis(t))}
	a.restore(r.read(t, "sagas.sql"))
	harness.Expect(t, a.db, recordedTrips, tripStates)
	a.open()
	// The events of a key that has not started last only for the retention.
	a.begin("approved-early")
	a.purge()
	for _, part := range []harness.Runner{a.in, a.out, a.engine, a.resend} {
		harness.Start(t, part)
	}

	a.begin("done") // It has had its one instance.
	a.approve("awaiting", "booking", "in-doubt", "just-started")
	a.run("worker sagas retry trip stuck")
	harness.Await(t, a.db, "approved-early completed, awaiting completed, booking completed, done completed, "+
		"in-doubt completed, just-started completed, stuck compensated", tripStates)

	const travellers = "approved-early awaiting booking done in-doubt just-started"
	for _, rows := range []string{"seats", "rooms", "charges", "charges JOIN rooms USING (trip, room)"} {
		harness.Expect(t, a.db, travellers, `SELECT string_agg(trip, ' ' ORDER BY trip COLLATE "C") FROM `+rows)
	}
	harness.Expect(t, a.db, 0, `SELECT count(*) FROM amends.outbox`)
}
