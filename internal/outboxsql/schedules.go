package outboxsql

import (
	"context"
	"encoding/json"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// A Schedule is a row of amends.schedules.
type Schedule struct {
	Name     string
	Cron     string
	CatchUp  bool
	Consumer string
	Type     string
	Payload  json.RawMessage
	Headers  wire.Headers
	Paused   bool
	NextTime time.Time
	LastTime time.Time
	Error    string
}

func (s *Schedule) fields() []any {
	return []any{
		&s.Name, &s.Cron, &s.CatchUp, &s.Consumer, &s.Type, pg.RawJSON(&s.Payload), pg.Text((*string)(&s.Headers)),
		&s.Paused, pg.Finite(&s.NextTime), pg.Finite(&s.LastTime), pg.OrZero(&s.Error),
	}
}

// Schedules returns all schedules by name, without their payloads.
func Schedules(ctx context.Context, tx *pg.Tx) ([]Schedule, error) {
	return pg.Collect(ctx, tx, (*Schedule).fields, `
		SELECT name, cron, catch_up, consumer, type, NULL::json, headers, paused, next_time, last_time, error
		FROM amends.schedules ORDER BY name`)
}

// LockSchedule locks a schedule and returns it, or sql.ErrNoRows.
func LockSchedule(ctx context.Context, tx *pg.Tx, name string) (Schedule, error) {
	return pg.One(ctx, tx, (*Schedule).fields, `
		SELECT name, cron, catch_up, consumer, type, payload, headers, paused, next_time, last_time, error
		FROM amends.schedules WHERE name = $1 FOR UPDATE`, name)
}

// LockDueSchedule is LockSchedule for a schedule that is due, and that no other transaction has locked.
func LockDueSchedule(ctx context.Context, tx *pg.Tx, name string) (Schedule, error) {
	return pg.One(ctx, tx, (*Schedule).fields, `
		SELECT name, cron, catch_up, consumer, type, payload, headers, paused, next_time, last_time, error
		FROM amends.schedules WHERE name = $1 AND NOT paused AND next_time <= statement_timestamp()
		FOR UPDATE SKIP LOCKED`, name)
}

// An UpcomingTick says how long it is until a schedule is due.
type UpcomingTick struct {
	Schedule string
	Wait     time.Duration
}

// UpcomingTicks returns the schedules that are due, and then the one that is due next,
// with a wait of an hour at most. It takes one round trip.
func UpcomingTicks(ctx context.Context, db *pg.DB) ([]UpcomingTick, error) {
	if err := db.CheckNotTooNew(ctx); err != nil {
		return nil, err
	}
	var ticks []UpcomingTick
	err := db.SQL.SelectContext(ctx, &ticks, `
		(SELECT name AS schedule, 0::bigint AS wait
		 FROM amends.schedules WHERE NOT paused AND next_time <= statement_timestamp() ORDER BY next_time)
		UNION ALL
		(SELECT name, (least(extract(epoch FROM next_time - statement_timestamp()), 3600) * 1e9)::bigint
		 FROM amends.schedules WHERE NOT paused AND next_time > statement_timestamp() ORDER BY next_time LIMIT 1)`)
	return ticks, err
}

// DeclareSchedule creates or updates a schedule, if its consumer can take its message. An
// existing one keeps its pause, and keeps its next time unless the expression has changed.
func DeclareSchedule(ctx context.Context, tx *pg.Tx, s Schedule) error {
	raw, err := tx.Lend(ctx)
	if err != nil {
		return err
	}
	if err := checkAccepted(ctx, raw, Draft{Consumer: s.Consumer, Type: s.Type}); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `
		INSERT INTO amends.schedules AS s (name, cron, catch_up, consumer, type, payload, headers, next_time)
		VALUES ($1, $2, $3, $4, $5, $6::text::json, nullif($7, '')::jsonb, $8::timestamptz)
		ON CONFLICT (name) DO UPDATE
		SET cron = excluded.cron, catch_up = excluded.catch_up, consumer = excluded.consumer, type = excluded.type,
		    payload = excluded.payload, headers = excluded.headers,
		    next_time = CASE WHEN s.cron = excluded.cron THEN s.next_time ELSE excluded.next_time END,
		    error = CASE WHEN s.cron = excluded.cron THEN s.error END`,
		s.Name, s.Cron, s.CatchUp, s.Consumer, s.Type, string(s.Payload), string(s.Headers), pg.TimeText(s.NextTime))
	return err
}

// NoteScheduleSent records that a schedule has just sent a message, and when it is due next.
func NoteScheduleSent(ctx context.Context, tx *pg.Tx, name string, next time.Time) error {
	_, err := tx.Exec(ctx, `
		UPDATE amends.schedules
		SET last_time = statement_timestamp(), next_time = $2::timestamptz,
		    error = CASE WHEN next_time = $2::timestamptz THEN error END
		WHERE name = $1`, name, pg.TimeText(next))
	return err
}

// NoteScheduleError records why a schedule's tick was not sent, unless another process has sent it.
func NoteScheduleError(ctx context.Context, tx *pg.Tx, name string, failure error) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `UPDATE amends.schedules SET error = $2 WHERE name = $1 AND next_time <= statement_timestamp()`,
		name, pg.FreeText(wire.Clean(failure.Error())))
	return err
}

// PauseSchedule keeps a schedule from being due.
func PauseSchedule(ctx context.Context, tx *pg.Tx, name string) error {
	_, err := tx.Exec(ctx, `UPDATE amends.schedules SET paused = true WHERE name = $1`, name)
	return err
}

// ResumeSchedule ends a schedule's pause, and sets when it is due next.
func ResumeSchedule(ctx context.Context, tx *pg.Tx, name string, next time.Time) error {
	_, err := tx.Exec(ctx, `UPDATE amends.schedules SET paused = false, next_time = $2::timestamptz, error = NULL WHERE name = $1`,
		name, pg.TimeText(next))
	return err
}

// DeleteSchedule deletes a schedule. The messages that it has sent stay.
func DeleteSchedule(ctx context.Context, tx *pg.Tx, name string) error {
	_, err := tx.Exec(ctx, `DELETE FROM amends.schedules WHERE name = $1`, name)
	return err
}
