package saga

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// These limits keep a transaction's locks short.
const (
	// maxJobs bounds the jobs of one transaction. Each local step has a savepoint, and
	// past 64 of those, every other session's visibility checks get slow.
	maxJobs = 48
	// quickStep is the longest that a local step may have taken in its last run to
	// share a transaction with the step before it.
	quickStep = 50 * time.Millisecond
	// maxRoundTime is how old a transaction may be when another local step joins it. On a busy
	// server even quick steps wait, and more transactions would only add to the load.
	maxRoundTime = 250 * time.Millisecond
)

// A round is one transaction, which moves one instance. It runs one transition, or
// a few local steps in a row.
type round struct {
	*dispatcher
	// jobsLeft is how many more jobs it may run.
	jobsLeft int
	// guarded means that it runs one job or leases one call, and never both, so
	// that a crash is blamed on the right one.
	guarded bool
	// leased means that this process is making the instance's calls in progress.
	leased bool
	// leavesLocal means that it ends before a local step.
	leavesLocal bool
	// crash is the error of an instance that keeps killing its process, which the round records.
	crash error
	// returned is the result of a call, which the round stores.
	returned *core.Result
	// known is a failure that the round records in place of running the job.
	known *failure

	tx    *pg.Tx
	start time.Time
	// ranLocal means that a local step or a transition has had the transaction.
	ranLocal bool
	// move is nil if the round found no instance to move.
	move *move
}

// A failure is a job's error that could not be recorded in the job's own transaction.
type failure struct {
	// task is "" for whichever job comes next.
	task  string
	cause error
}

func (f *failure) Error() string { return f.cause.Error() }

// executeAt runs the round on an instance, unless another round has moved the instance since
// row was read.
func (r *round) executeAt(ctx context.Context, row *sagasql.Saga) error {
	return r.execute(ctx, func(tx *pg.Tx) (*sagasql.Saga, error) { return sagasql.LockSagaAt(ctx, tx, row.ID, row.Turn) })
}

// execute moves the instance that lock returns, if any. After a nil error, the caller must
// start the calls that the move may have leased.
func (r *round) execute(ctx context.Context, lock func(*pg.Tx) (*sagasql.Saga, error)) error {
	err := r.engine.db.InTx(ctx, func(tx *pg.Tx) error {
		tx.AllowIdle(r.longestJob)
		row, err := lock(tx)
		if err != nil || row == nil {
			return err
		}
		r.tx, r.start = tx, time.Now()
		r.move, err = loadMove(ctx, tx, r.engine.definition(row.SagaVersion), row)
		if err != nil {
			return err
		}
		r.move.leased = r.leased
		if err := r.advance(ctx); err != nil {
			return err
		}
		if !r.guarded {
			r.move.leaseMoreCalls()
		}
		return r.save(ctx)
	})
	switch m := r.move; {
	case m != nil && err == nil:
		m.report(ctx, r.engine)
	case m != nil:
		for range m.calls {
			<-m.definition.slots
		}
	}
	return err
}

func (r *round) advance(ctx context.Context) error {
	if r.crash != nil {
		r.blame()
	}
	m, done := r.move, r.returned
	for first := true; ; first = false {
		job := m.next(m.row.Now.Add(time.Since(r.start)), done, !r.stopping() && (first || !r.guarded))
		if job == nil || m.mayOvertakeMail() {
			return nil
		}
		if r.known != nil && (r.known.task == "" || r.known.task == job.Task.Name) {
			done, r.known, r.jobsLeft = job.Result(core.Output{}, r.known.cause), nil, 0
			continue
		}
		if r.jobsLeft == 0 || r.stopping() {
			return nil
		}
		if r.leavesLocal && job.Kind == core.Local {
			m.localLeft = true
			return nil
		}
		if r.needsOwnTransaction(job) {
			// Otherwise a whole backlog would be split at this step before anyone had timed it.
			m.keepsPlace = len(m.definition.Steps) > 0 && !r.record(m.definition, job.Task.Name).hasRun.Load()
			return nil
		}
		var err error
		if done, err = r.perform(ctx, job); err != nil {
			return err
		}
		r.jobsLeft--
	}
}

// blame puts the crash on what the guarded rounds ran: the job that comes next or, if that
// is a call, the call that was leased.
func (r *round) blame() {
	m := r.move
	_, effects := m.decide(core.Input{Now: m.row.Now})
	if effects.Job != nil && effects.Job.Kind != core.Call || m.row.LeaseTime.IsZero() {
		r.known = &failure{cause: r.crash}
		return
	}
	r.returned = (&core.Job{Kind: core.Call}).Result(core.Output{}, r.crash)
}

// needsOwnTransaction reports whether a job must wait for the next round. A slow step
// would keep the rows of the step before it locked and unseen.
func (r *round) needsOwnTransaction(job *core.Job) bool {
	if job.Kind != core.Local || !r.ranLocal {
		return false
	}
	definition := r.move.definition
	isMachine := len(definition.States) > 0
	return isMachine || time.Since(r.start) > maxRoundTime || !r.record(definition, job.Task.Name).wasQuick.Load()
}

// perform runs a job and sends its messages. After an error, which is a *failure
// unless the job was interrupted, the transaction must be rolled back.
func (r *round) perform(ctx context.Context, job *core.Job) (*core.Result, error) {
	m := r.move
	ctx, end := m.definition.telemetry.Step(ctx, m.row, job.Task.Name)
	ctx = m.correlate(ctx)
	output, err := r.run(ctx, job)
	usable := true
	switch {
	case err == nil:
		err = r.send(ctx, job, output.Sends)
		usable = err == nil
	case job.Kind == core.Local && !errors.Is(err, attempt.ErrInterrupted):
		usable = r.tx.Undo(ctx) == nil
	}
	end(err)
	switch {
	case errors.Is(err, attempt.ErrInterrupted):
		return nil, err
	case !usable:
		return nil, &failure{job.Task.Name, err}
	}
	return job.Result(output, err), nil
}

// run runs a job's function. Only a local step or a transition is given the
// transaction, under a savepoint that is still open after an error.
func (r *round) run(ctx context.Context, job *core.Job) (core.Output, error) {
	// An abandoned function may write this later, so it is read only after success.
	var output core.Output
	env, runner := r.move.env(job), r.runner(r.move, job)
	handle := func(ctx context.Context, tx message.Tx) (err error) {
		env.Tx = tx
		output, err = env.Run(ctx, r.engine.config.Middleware)
		return err
	}
	if job.Kind != core.Local {
		if err := runner.Call(ctx, func(ctx context.Context) error { return handle(ctx, nil) }); err != nil {
			return core.Output{}, err
		}
		return output, nil
	}

	r.ranLocal = true
	if err := r.tx.Savepoint(ctx); err != nil {
		return core.Output{}, fmt.Errorf("%w: %w", attempt.ErrInterrupted, err)
	}
	record, started := r.record(r.move.definition, job.Task.Name), time.Now()
	runner.Evidence = &record.evidence
	err := runner.Run(ctx, r.tx, handle)
	record.hasRun.Store(true)
	record.wasQuick.Store(err == nil && time.Since(started) <= quickStep)
	if err != nil {
		return core.Output{}, err
	}
	switch err := r.tx.KeepChecked(ctx, r.likelyNext(job, output)); {
	case err == nil:
		return output, nil
	case pg.Transient(err) || ctx.Err() != nil:
		return core.Output{}, fmt.Errorf("%w: %w", attempt.ErrInterrupted, err)
	case pg.Aborted(err):
		return core.Output{}, fmt.Errorf("it ignored a failed statement: %w", err)
	default:
		// A deferred constraint was violated by the job's writes.
		return core.Output{}, fmt.Errorf("commit: %w", err)
	}
}

// likelyNext guesses what the round does after a local job.
func (r *round) likelyNext(job *core.Job, output core.Output) pg.Next {
	steps := r.move.definition.Steps
	next := slices.IndexFunc(steps, func(s core.Step) bool { return s.Name == job.Task.Name }) + 1
	switch {
	case len(output.Sends) > 0:
		return pg.NextOther
	case next > 0 && next < len(steps) && steps[next].Do.Kind == core.Local:
		return pg.NextStep
	}
	return pg.NextStatement
}

// send sends a job's messages with the engine's own role, and fills in their ids.
// It uses a Runner because a payload may have a user's MarshalJSON.
func (r *round) send(ctx context.Context, job *core.Job, sends []core.Send) error {
	out := r.engine.config.Outbox
	if len(sends) == 0 {
		return nil
	}
	if out == nil {
		return errors.New("the engine has no Outbox to send with")
	}
	r.tx.EndStep()
	replyTo := outbox.ReplyTo(sagasql.SagaListener, strconv.FormatInt(r.move.row.ID, 10))
	return r.runner(r.move, job).Run(ctx, r.tx, func(ctx context.Context, tx message.Tx) (err error) {
		for i := 0; i < len(sends) && err == nil; i++ {
			if s := &sends[i]; s.Consumer == "" {
				s.ID, err = out.Publish(ctx, tx, s.Message, s.Options...)
			} else {
				s.ID, err = out.Send(ctx, tx, s.Consumer, s.Message, append(slices.Clip(s.Options), replyTo)...)
			}
		}
		return err
	})
}

// save writes the move. It runs after the last job, because rolling back a job's savepoint
// would also undo these writes.
func (r *round) save(ctx context.Context) error {
	r.tx.EndStep()
	saved := r.move.saved(r.engine.config.Lease)
	if err := r.move.saveDocuments(ctx, r.tx, &saved); err != nil {
		return err
	}
	if err := r.revoke(ctx, r.move.revokes); err != nil {
		return err
	}
	if err := sagasql.DropMail(ctx, r.tx, r.move.consumedMail()); err != nil {
		return err
	}
	return sagasql.MoveSaga(ctx, r.tx, saved)
}

func (r *round) revoke(ctx context.Context, ids []uuid.UUID) error {
	for _, id := range ids {
		// A verdict locks its command and then the instance. This locks them in the opposite order, so
		// it limits its wait to avoid a deadlock.
		r.tx.LimitLockWait(attempt.SharedLockWait)
		raw, err := r.tx.Lend(ctx)
		if err == nil {
			err = outboxsql.Revoke(ctx, raw, id)
		}
		// If the command is already decided or gone, its verdict will still reach the instance.
		if err != nil && !errors.Is(err, outboxsql.ErrDecided) && !errors.Is(err, outboxsql.ErrNotFound) {
			return err
		}
	}
	return nil
}
