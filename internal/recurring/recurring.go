// Package recurring declares schedules and sends their messages.
//
// A tick's message is written by the transaction that locks the schedule and advances
// it. So each tick sends one message, however many processes run. All times are the
// database's.
package recurring

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/schedule"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Declaration is a schedule as its user gives it. Package amends explains the fields.
type Declaration struct {
	Name     string
	Cron     string
	Consumer string
	Message  message.Message
	CatchUp  bool
}

// Declare creates or updates a schedule. Its messages carry the headers of ctx.
func Declare(ctx context.Context, tx *pg.Tx, d Declaration) error {
	s := outboxsql.Schedule{
		Name: d.Name, Cron: strings.Join(strings.Fields(d.Cron), " "), CatchUp: d.CatchUp,
		Consumer: d.Consumer, Type: d.Message.Type,
	}
	var badPayload, badHeaders error
	s.Payload, badPayload = wire.Marshal("payload", d.Message.Payload)
	s.Headers, badHeaders = wire.EncodeHeaders(message.Headers(ctx))
	err := cmp.Or(checkNames(s), badPayload, badHeaders)
	if err != nil {
		return err
	}
	// The lock comes before the time is read. Otherwise a changed expression could
	// repeat a tick that another process is sending.
	if _, err := outboxsql.LockSchedule(ctx, tx, s.Name); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if s.NextTime, err = nextFromNow(ctx, tx, s.Cron); err != nil {
		return err
	}
	return outboxsql.DeclareSchedule(ctx, tx, s)
}

func checkNames(s outboxsql.Schedule) error {
	if len(s.Name) > wire.MaxScheduleNameBytes {
		return fmt.Errorf("%w name: it has %d bytes, and the limit is %d", message.ErrInvalid, len(s.Name), wire.MaxScheduleNameBytes)
	}
	if strings.HasPrefix(s.Type, "@") {
		return fmt.Errorf("%w type: it must not begin with @", message.ErrInvalid)
	}
	return cmp.Or(
		wire.CheckName("name", s.Name), wire.CheckName("cron expression", s.Cron),
		wire.CheckName("consumer", s.Consumer), wire.CheckName("type", s.Type),
	)
}

// Resume ends the pause of a locked schedule. The ticks of the pause are not sent.
func Resume(ctx context.Context, tx *pg.Tx, s outboxsql.Schedule) error {
	if !s.Paused {
		return nil
	}
	next, err := nextFromNow(ctx, tx, s.Cron)
	if err != nil {
		return err
	}
	return outboxsql.ResumeSchedule(ctx, tx, s.Name, next)
}

// SendExtra sends a locked schedule's message for the given time, and leaves its ticks as they are.
func SendExtra(ctx context.Context, db *pg.DB, tx *pg.Tx, s outboxsql.Schedule, at time.Time) (uuid.UUID, error) {
	drafts, err := send(ctx, db, tx, s, []time.Time{at}, s.NextTime)
	if err != nil {
		return uuid.Nil, err
	}
	return drafts[0].ID, nil
}

// send writes a message for each tick of a locked schedule, and stores when it is due next.
func send(ctx context.Context, db *pg.DB, tx *pg.Tx, s outboxsql.Schedule, ticks []time.Time, next time.Time) ([]outboxsql.Draft, error) {
	drafts := make([]outboxsql.Draft, len(ticks))
	for i, tick := range ticks {
		id, err := uuid.NewV7()
		if err != nil {
			return nil, err
		}
		drafts[i] = outboxsql.Draft{
			ID: id, Consumer: s.Consumer, Type: s.Type, Payload: s.Payload, Headers: s.Headers,
			CorrelationID: wire.TickID(s.Name, tick),
		}
	}
	raw, err := tx.Lend(ctx)
	if err != nil {
		return nil, err
	}
	// The relay's next poll finds the messages, so the hook has nothing to do.
	if err := outboxsql.Enqueue(ctx, db, raw, drafts, &pg.CommitHook{Committed: func() {}}); err != nil {
		return nil, err
	}
	return drafts, outboxsql.NoteScheduleSent(ctx, tx, s.Name, next)
}

func nextFromNow(ctx context.Context, tx *pg.Tx, cron string) (time.Time, error) {
	ticks, err := parse(cron)
	if err != nil {
		return time.Time{}, err
	}
	now, err := tx.Now(ctx)
	return ticks.Next(now), err
}

func parse(cron string) (schedule.Ticks, error) {
	ticks, err := schedule.ParseTicks(cron)
	if err != nil {
		return ticks, fmt.Errorf("%w cron expression %q: %w", message.ErrInvalid, cron, err)
	}
	return ticks, nil
}
