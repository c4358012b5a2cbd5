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
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

const (
	// maxJobs bounds the savepoints that one transaction keeps. Past 64, every
	// other session's visibility checks get slow, and jobs may add their own.
	maxJobs = 48
	// roundTime is how long a round goes on taking up further instances.
	roundTime = 200 * time.Millisecond
)

// A round is one transaction. It moves each of its instances as far as it can go
// with one local step or transition, each job under a savepoint.
type round struct {
	*dispatcher
	// returned is the result of a call, and known the failure of a job that is
	// not to be run again.
	returned *core.Result
	known    *culprit

	tx     *store.Tx
	start  time.Time
	rows   []store.Saga
	moves  []*move
	jobs   int
	latest *culprit
	// culprit is set if a job's failure has cost the transaction.
	culprit *culprit
}

// A culprit is a job that failed.
type culprit struct {
	row   *store.Saga
	task  string
	fault error
}

// playAgain plays a round with one instance, unless another has moved it since.
func (r *round) playAgain(ctx context.Context, row *store.Saga) error {
	return r.play(ctx, func(tx *store.Tx) ([]store.Saga, error) { return tx.LockSagaAt(ctx, row.ID, row.Turn) })
}

func (r *round) play(ctx context.Context, lock func(*store.Tx) ([]store.Saga, error)) error {
	committing := false
	err := r.db.InTx(ctx, func(tx *store.Tx) (err error) {
		if r.rows, err = lock(tx); err != nil || len(r.rows) == 0 {
			return err
		}
		r.tx, r.start = tx, time.Now()
		if err = r.advanceAll(ctx); err == nil {
			err = r.save(ctx)
		}
		committing = err == nil
		return err
	})
	if err != nil && committing && len(r.rows) == 1 && r.latest != nil && !store.Transient(err) {
		// A deferred constraint has refused the job's writes.
		r.culprit, r.latest.fault = r.latest, fmt.Errorf("commit: %w", err)
	}
	for _, m := range r.moves {
		if err == nil {
			m.report(ctx, r.Engine)
		}
		switch {
		case m.call != nil && err == nil:
			r.group.Go(func() { r.call(ctx, m) })
		case m.call != nil:
			<-m.definition.slots
		}
	}
	if len(r.moves) > 0 {
		r.expected.Wake()
	}
	return err
}

func (r *round) advanceAll(ctx context.Context) error {
	mail, err := readMail(ctx, r.tx, r.rows)
	if err != nil {
		return err
	}
	r.tx.AllowIdle(r.patience)
	if len(r.rows) > 1 {
		r.tx.LimitLockWait(attempt.SharedLockWait)
	}
	if err := r.tx.Savepoint(ctx); err != nil {
		return err
	}
	// What is left over stays due, so that the moves in hand do not wait for it.
	for i := 0; i < len(r.rows) && (i == 0 || r.jobs < maxJobs && time.Since(r.start) < roundTime); i++ {
		row := &r.rows[i]
		m := newMove(r.definition(row.SagaVersion), row, mail[row.ID])
		r.moves = append(r.moves, m)
		if err := r.advance(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) advance(ctx context.Context, m *move) error {
	// A call's result is not put at risk by a local step in the same transaction.
	done, worked := r.returned, r.returned != nil
	for {
		job := m.next(r.dispatcher, m.row.Now.Add(time.Since(r.start)), done)
		if job == nil || job.Kind == core.Local && worked || r.jobs == maxJobs || m.overtakes() {
			return nil
		}
		output, err := r.perform(ctx, m, job)
		if errors.Is(err, attempt.ErrInterrupted) || r.culprit != nil {
			return err
		}
		done, worked = job.Result(output, err), worked || job.Kind == core.Local
	}
}

// perform runs a job and sends its messages. It keeps those writes only if all
// of that succeeds.
func (r *round) perform(ctx context.Context, m *move, job *core.Job) (output core.Output, err error) {
	if job.Kind == core.Local {
		r.latest = &culprit{row: m.row, task: job.Task.Name}
	}
	if r.known != nil && r.known.task == job.Task.Name {
		return output, r.known.fault
	}
	ctx, end := m.definition.telemetry.Step(ctx, m.row, job.Task.Name)
	defer func() { end(err) }()
	err = r.runner(job, m.logger(r.log)).Run(m.correlate(ctx), r.tx, func(ctx context.Context, tx message.Tx) (err error) {
		if output, err = job.Run(ctx, m.env(job, r.source, tx)); err != nil {
			return err
		}
		return r.send(ctx, tx, m.row, output.Sends)
	})
	if err == nil {
		if err = r.tx.Keep(ctx); err == nil {
			r.jobs++
			return output, nil
		}
		if store.Transient(err) || ctx.Err() != nil {
			return output, fmt.Errorf("%w: %w", attempt.ErrInterrupted, err)
		}
		err = fmt.Errorf("it ignored a failed statement: %w", err)
	}
	if !errors.Is(err, attempt.ErrInterrupted) && r.tx.Undo(ctx) != nil {
		r.culprit = &culprit{m.row, job.Task.Name, err}
	}
	return output, err
}

func (r *round) send(ctx context.Context, tx message.Tx, row *store.Saga, sends []core.Send) (err error) {
	out := r.config.Outbox
	if out == nil && len(sends) > 0 {
		return errors.New("the engine has no Outbox to send with")
	}
	for i := 0; i < len(sends) && err == nil; i++ {
		s := &sends[i]
		if s.Consumer == "" {
			s.ID, err = out.Publish(ctx, tx, s.Message, s.Options...)
			continue
		}
		replyTo := outbox.ReplyTo(store.SagaListener, strconv.FormatInt(row.ID, 10))
		s.ID, err = out.Send(ctx, tx, s.Consumer, s.Message, append(slices.Clip(s.Options), replyTo)...)
	}
	return err
}

// save writes the moves. It comes after the last job, whose undoing would
// otherwise take some of this with it.
func (r *round) save(ctx context.Context) error {
	var read []store.SagaMail
	saved := make([]store.SagaMove, len(r.moves))
	for i, m := range r.moves {
		var err error
		if saved[i], err = m.saved(r.config.Lease); err != nil {
			return err
		}
		read = append(read, m.readMail()...)
		if err := r.revoke(ctx, m.revokes); err != nil {
			return err
		}
	}
	if err := r.tx.DropMail(ctx, read); err != nil {
		return err
	}
	rung, err := r.tx.MoveSagas(ctx, saved)
	if err != nil || len(r.rows) == 1 {
		return err
	}
	return r.checkCancels(ctx, rung)
}

// checkCancels fails the round, so that its instances run alone, if one's job may
// have cancelled another. That was judged by a row which this round was changing,
// so it could be accepted and yet come too late.
func (r *round) checkCancels(ctx context.Context, rung []int64) error {
	mail, err := r.tx.MailHeads(ctx, rung)
	if slices.ContainsFunc(mail, func(m store.SagaMail) bool { return m.Kind == string(core.OnCancel) }) {
		return errors.New("one instance has cancelled another in the same transaction")
	}
	return err
}

func (r *round) revoke(ctx context.Context, ids []uuid.UUID) error {
	for _, id := range ids {
		// A verdict locks its command and then the instance, and this the reverse.
		r.tx.LimitLockWait(attempt.SharedLockWait)
		raw, err := r.tx.Lend(ctx)
		if err == nil {
			err = store.Revoke(ctx, raw, id)
		}
		// Either way the verdict is on its way to the instance.
		if err != nil && !errors.Is(err, store.ErrDecided) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}
