package saga

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga/internal/core"
)

// A move is what one round does to one instance. It loads the instance from its rows, passes
// it to package core, and collects the changes to save.
type move struct {
	definition *registered
	row        *sagasql.Saga
	mail       []sagasql.SagaMail
	// stored is the row's data and progress after its patches, and patches is their number.
	stored   documents
	patches  int
	instance core.Instance
	// damaged means that its progress does not decode, and must be left as it is.
	damaged bool
	// leased means that this process is making the calls that were in progress.
	leased bool
	// localLeft means that the next job is a local step, which the round was not to run.
	localLeft bool
	// keepsPlace means that the instance stays due, and does not go to the back of the queue.
	keepsPlace bool

	now     time.Time
	effects core.Effects // the latest
	history []core.Entry
	read    []int64
	revokes []uuid.UUID
	// calls are to be made once the round has committed. Each already holds a call slot.
	calls []*core.Job
}

// loadMail returns the mail that a locked instance can act on next, oldest first.
func loadMail(ctx context.Context, tx *pg.Tx, definition *registered, row *sagasql.Saga) ([]sagasql.SagaMail, error) {
	if row.Mail == 0 {
		return nil, nil
	}
	mail, err := sagasql.MailHeads(ctx, tx, row.ID)
	// One branch's verdict must not wait behind another's, and a dead command's
	// error must be known before its rejection is handled.
	var kinds []string
	switch {
	case err != nil || len(mail) == row.Mail:
	case definition.FansOut():
		kinds = []string{string(core.OnApplied), string(core.OnRejected), string(core.OnDead)}
	case slices.ContainsFunc(mail, func(m sagasql.SagaMail) bool { return m.Kind == string(core.OnDead) }):
		kinds = []string{string(core.OnDead)}
	}
	if kinds != nil {
		var all []sagasql.SagaMail
		all, err = sagasql.MailOfKinds(ctx, tx, row.ID, kinds)
		mail = append(slices.DeleteFunc(mail, func(m sagasql.SagaMail) bool { return slices.Contains(kinds, m.Kind) }), all...)
	}
	slices.SortFunc(mail, func(a, b sagasql.SagaMail) int { return cmp.Compare(a.ID, b.ID) })
	return mail, err
}

// loadMove begins the move of a locked instance.
func loadMove(ctx context.Context, tx *pg.Tx, definition *registered, row *sagasql.Saga) (*move, error) {
	mail, err := loadMail(ctx, tx, definition, row)
	var patches []string
	if err == nil && row.Patched {
		patches, err = sagasql.Patches(ctx, tx, row.ID)
	}
	if err != nil {
		return nil, err
	}
	stored, patchErr := documents{row.Data, row.Progress}.patched(patches)
	m := &move{
		definition: definition, row: row, mail: mail, stored: stored, patches: len(patches),
		instance: core.Instance{Status: core.Status(row.Status), State: row.State, Data: stored.data, StartTime: row.CreateTime},
	}
	for _, piece := range mail {
		m.instance.Mail = append(m.instance.Mail, core.Mail{
			ID: piece.ID, Time: piece.Time, Trigger: core.Trigger{Kind: core.TriggerKind(piece.Kind), Name: piece.Name},
			Message: piece.Message, Consumer: piece.Consumer, Payload: piece.Payload, Result: piece.Result,
			Reason: piece.Reason, Revoked: piece.Revoked,
		})
	}
	if err := cmp.Or(patchErr, wire.Unmarshal("saga's progress", stored.progress, &m.instance.Progress)); err != nil {
		m.damaged = true
		m.instance, m.effects = core.Halt(m.instance, wire.Clean(err.Error()))
		m.history, m.read = m.effects.History, m.effects.Read
	}
	return m, nil
}

// next feeds the core an input, and returns the job to run in this round, if any.
func (m *move) next(now time.Time, done *core.Result, mayCall bool) *core.Job {
	if m.damaged {
		return nil
	}
	hasSlot := mayCall && m.definition.takeSlot()
	m.now = now
	m.instance, m.effects = m.decide(core.Input{Now: now, Done: done, NoCalls: !hasSlot, Leased: m.leased || len(m.calls) > 0})
	m.history = append(m.history, m.effects.History...)
	m.read = append(m.read, m.effects.Read...)
	m.revokes = append(m.revokes, m.effects.Revokes...)

	job := m.effects.Job
	if job != nil && job.Kind == core.Call {
		m.calls = append(m.calls, job)
		return nil
	}
	if hasSlot {
		<-m.definition.slots
	}
	return job
}

// leaseMoreCalls adds the calls of other branches to one that the move has leased, as far as
// there are free slots.
func (m *move) leaseMoreCalls() {
	for leased := 0; len(m.calls) > leased && m.definition.FansOut(); {
		leased = len(m.calls)
		m.next(m.now, nil, true)
	}
}

func (m *move) keepsLease() bool { return len(m.calls) > 0 || m.effects.KeepLease }

// takeSlot reports whether a call may begin. Whoever gets a slot frees it.
func (s *registered) takeSlot() bool {
	select {
	case s.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// decide calls the core, and makes the instance stuck if that panics. Invalid progress, such
// as after a manual edit, must stop one instance and not every process that claims it.
func (m *move) decide(in core.Input) (next core.Instance, effects core.Effects) {
	defer func() {
		if cause := recover(); cause != nil {
			next, effects = core.Halt(m.instance, wire.Clean(fmt.Sprint("the saga's progress makes no sense: ", cause)))
		}
	}()
	return m.definition.Next(m.instance, in)
}

// mayHaveMoreMail reports whether mail that was not loaded may be queued behind the mail that
// this move has read.
func (m *move) mayHaveMoreMail() bool { return len(m.read) > 0 && m.row.Mail > len(m.mail) }

// mayOvertakeMail reports whether the next job could run ahead of earlier mail, which was
// queued behind mail that an operator has skipped.
func (m *move) mayOvertakeMail() bool {
	return m.mayHaveMoreMail() && slices.ContainsFunc(m.history, func(e core.Entry) bool { return e.What == core.WasSkipped })
}

func (m *move) env(job *core.Job) core.Env {
	return core.Env{Job: job, Saga: m.row.Name, Key: m.row.Key, Data: job.Data, Now: m.now}
}

func (m *move) correlate(ctx context.Context) context.Context {
	return m.row.Headers.Context(message.WithCorrelationID(ctx, m.row.CorrelationID))
}

func (m *move) logArgs() []any {
	return []any{"saga", m.row.Name, "key", m.row.Key, "correlation_id", m.row.CorrelationID}
}

func (m *move) consumedMail() []sagasql.SagaMail {
	return slices.DeleteFunc(slices.Clone(m.mail), func(piece sagasql.SagaMail) bool { return !slices.Contains(m.read, piece.ID) })
}

// saved returns the instance's next row, except for its data and progress.
func (m *move) saved(lease time.Duration) sagasql.SagaMove {
	s := sagasql.SagaMove{
		ID: m.row.ID, Status: string(m.instance.Status), State: m.instance.State,
		Mail: m.row.Mail, Read: len(m.read), Due: m.effects.Due.UTC(), Starved: m.effects.Starved,
	}
	if m.mayHaveMoreMail() {
		s.Due, s.Starved = m.now.UTC(), false
	}
	if m.keepsPlace {
		s.Due = m.row.DueTime.UTC()
	}
	s.Retired = m.instance.Status.Finished() && s.Due.IsZero()
	if m.keepsLease() {
		s.Lease, s.Starved = lease, false
	}
	for _, e := range m.history {
		s.History = append(s.History, sagasql.SagaEntry{Subject: e.Subject, What: string(e.What), Detail: e.Detail, Message: e.Message, Undo: e.Undo})
	}
	return s
}

// report logs a move that has been committed.
func (m *move) report(ctx context.Context, e *Engine) {
	if Status(m.instance.Status).endsWait() {
		e.waiters.Changed(sagasql.SagaKey{Name: m.row.Name, Key: m.row.Key})
	}
	m.definition.telemetry.Moved(m.row.Status, string(m.instance.Status))
	for _, entry := range m.history {
		args := func() []any { return append(m.logArgs(), "subject", entry.Subject, "detail", entry.Detail) }
		switch {
		case entry.What == core.WasStuck:
			e.log.ErrorContext(m.correlate(ctx), "a saga is stuck: see `worker sagas show`", args()...)
			e.onStuck.Notify(StuckSaga{Name: m.row.Name, Key: m.row.Key, Task: entry.Subject, Error: entry.Detail})
		case entry.What == core.WasFailed:
			e.repeats.Warn("a saga's step failed", args()...)
		case entry.What == core.StartedCompensating:
			e.log.InfoContext(m.correlate(ctx), "a saga started to compensate", args()...)
		case e.log.Enabled(ctx, slog.LevelDebug):
			e.log.DebugContext(m.correlate(ctx), "a saga moved", append(args(), "what", entry.What)...)
		}
	}
}
