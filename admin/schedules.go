package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const kindSchedule = "schedule"

// A Schedule is a recurring message. [amends.Schedule] explains its settings.
type Schedule struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Consumer string `json:"consumer"`
	Type     string `json:"type"`
	CatchUp  bool   `json:"catch_up"`
	Paused   bool   `json:"paused"`
	// Headers go on each of its messages.
	Headers map[string]string `json:"headers,omitempty"`
	// LastRun is when it last sent a message. NextRun is zero while it is paused.
	LastRun time.Time `json:"last_run,omitzero"`
	NextRun time.Time `json:"next_run,omitzero"`
	// Error says why the tick at NextRun could not be sent.
	Error string `json:"error,omitempty"`
	// Unchanged is set by a change that found nothing to do, and so was not recorded.
	Unchanged bool `json:"unchanged,omitempty"`
}

func newSchedule(row outboxsql.Schedule) Schedule {
	s := Schedule{
		Name: row.Name, Cron: row.Cron, Consumer: row.Consumer, Type: row.Type, CatchUp: row.CatchUp,
		Paused: row.Paused, Headers: row.Headers.Map(), LastRun: row.LastTime,
	}
	if !row.Paused {
		s.NextRun, s.Error = row.NextTime, row.Error
	}
	return s
}

// Schedules lists the schedules by name.
func (c *Client) Schedules(ctx context.Context) ([]Schedule, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]Schedule, error) { return readSchedules(ctx, tx) })
}

func readSchedules(ctx context.Context, tx *pg.Tx) ([]Schedule, error) {
	rows, err := outboxsql.Schedules(ctx, tx)
	all := make([]Schedule, len(rows))
	for i, row := range rows {
		all[i] = newSchedule(row)
	}
	return all, err
}

// AddSchedule does what [amends.Client.Schedule] does, and records it. It returns the
// schedule as the change leaves it, as PauseSchedule and ResumeSchedule do.
// If ctx has no headers, an existing schedule keeps its own, and so its tenant.
func (c *Client) AddSchedule(ctx context.Context, s amends.Schedule, by Signature) (Schedule, error) {
	detail := flagText("cron", shellWord(s.Cron)) + flagText("consumer", s.Consumer) + flagText("type", s.Message.Type) + flagText("catch-up", s.CatchUp)
	return c.changeSchedule(ctx, s.Name, "add", detail, by, func(tx *pg.Tx, existing outboxsql.Schedule) error {
		return declareKeepingHeaders(ctx, tx, s, existing)
	})
}

func declareKeepingHeaders(ctx context.Context, tx *pg.Tx, s amends.Schedule, existing outboxsql.Schedule) error {
	if len(message.Headers(ctx)) == 0 {
		ctx = existing.Headers.Context(ctx)
	}
	return recurring.Declare(ctx, tx, recurring.Declaration(s))
}

// PauseSchedule keeps a schedule from sending until ResumeSchedule.
func (c *Client) PauseSchedule(ctx context.Context, name string, by Signature) (Schedule, error) {
	return c.changeSchedule(ctx, name, "pause", "", by, func(tx *pg.Tx, _ outboxsql.Schedule) error { return outboxsql.PauseSchedule(ctx, tx, name) })
}

// ResumeSchedule ends a pause. The ticks that fell in the pause are not sent.
func (c *Client) ResumeSchedule(ctx context.Context, name string, by Signature) (Schedule, error) {
	return c.changeSchedule(ctx, name, "resume", "", by, func(tx *pg.Tx, s outboxsql.Schedule) error { return recurring.Resume(ctx, tx, s) })
}

// RunSchedule sends a schedule's message now, even if it is paused, and returns the
// message's id. The message's tick is the present time. The next run stays as it is.
func (c *Client) RunSchedule(ctx context.Context, name string, by Signature) (id uuid.UUID, err error) {
	_, err = c.changeSchedule(ctx, name, "run", "", by, func(tx *pg.Tx, s outboxsql.Schedule) error {
		now, err := tx.Now(ctx)
		if err == nil {
			id, err = recurring.SendExtra(ctx, c.db, tx, s, now)
		}
		return err
	})
	if err != nil {
		return uuid.Nil, err
	}
	return id, nil
}

// RemoveSchedule deletes a schedule. A service that still declares it adds it again when it starts.
func (c *Client) RemoveSchedule(ctx context.Context, name string, by Signature) error {
	_, err := c.changeSchedule(ctx, name, "remove", "", by, func(tx *pg.Tx, _ outboxsql.Schedule) error { return outboxsql.DeleteSchedule(ctx, tx, name) })
	return err
}

// changeSchedule locks a schedule, changes it and records that, unless its row stays as it
// was. A run changes the row too: it sets the last time. It returns what is left of the schedule.
func (c *Client) changeSchedule(ctx context.Context, name, verb, detail string, by Signature, change func(*pg.Tx, outboxsql.Schedule) error) (Schedule, error) {
	if err := wire.CheckName("name", name); err != nil {
		return Schedule{}, scheduleError(verb, err)
	}
	changed, err := pg.Get(ctx, c.db, func(tx *pg.Tx) (Schedule, error) {
		before, err := outboxsql.LockSchedule(ctx, tx, name)
		missing := errors.Is(err, sql.ErrNoRows)
		if missing && verb != "add" {
			return Schedule{}, usageError("schedule", fmt.Sprintf(`"%s" is unknown to this database`, name))
		}
		if err != nil && !missing {
			return Schedule{}, err
		}
		if err := change(tx, before); err != nil {
			return Schedule{}, err
		}
		after, err := outboxsql.LockSchedule(ctx, tx, name)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return Schedule{}, err
		}
		s := newSchedule(after)
		if reflect.DeepEqual(before, after) {
			s.Unchanged = true
			return s, nil
		}
		return s, by.record(ctx, tx, Action{Verb: verb, Kind: kindSchedule, Detail: strings.TrimSpace(detail)}, name)
	})
	if err != nil {
		return Schedule{}, scheduleError(verb, err)
	}
	return changed, nil
}

func scheduleError(verb string, err error) error {
	if errors.Is(err, message.ErrInvalid) || errors.Is(err, outboxsql.ErrUndeclared) {
		return &UsageError{What: verb, Err: err}
	}
	return fmt.Errorf("%s: %w", verb, err)
}

// schedule finds why a schedule does not send.
func (d *diagnosis) schedule(s Schedule) {
	late := d.now.Sub(s.NextRun)
	switch {
	case s.Paused:
		d.find("schedule", false, "worker schedules resume "+shellWord(s.Name), "The schedule %s is paused. When it should send again, resume it.", s.Name)
	case d.identity.Moved || d.writeProblem != nil: // That is the true cause, and has a finding of its own.
	case s.Error != "" && late > stallAfter:
		d.find("schedule", true, "worker schedules list",
			`The schedule %s has been due for %s, and fails with "%s". Fix the cause, then check that it runs.`, s.Name, humanize.Span(late), s.Error)
	case late > resendOverdueAfter && d.now.Sub(s.LastRun) > resendOverdueAfter: // One that is catching up has run lately.
		d.find("schedule", true, "worker run",
			"The schedule %s has been due for %s, and no process has sent its message. Start a worker, or the service.", s.Name, humanize.Span(late))
	}
}
