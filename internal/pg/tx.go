package pg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
)

// A queue table grows from empty to a million rows faster than its statistics follow, and a
// prepared plan outlives the size that it was made for. So each of the engine's frequent
// statements reads one table at a time, in the order of one index, and these settings force
// the planner to use that index.
const (
	pinPlans = `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
		SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_generic_plan`
	unpinPlans = `SET LOCAL enable_seqscan = DEFAULT; SET LOCAL enable_bitmapscan = DEFAULT; SET LOCAL enable_sort = DEFAULT;
		SET LOCAL jit = DEFAULT; SET LOCAL plan_cache_mode = DEFAULT`
)

// A handler may change who it runs as, or how its transaction commits, with SET
// LOCAL. These put that back for the engine's own statements.
const (
	saveSettings = `SELECT set_config('amends.session_authorization', current_setting('session_authorization'), true),
		set_config('amends.role', current_setting('role'), true),
		set_config('amends.synchronous_commit', current_setting('synchronous_commit'), true)`
	restoreSettings = `SELECT set_config('session_authorization', current_setting('amends.session_authorization'), true),
		set_config('role', current_setting('amends.role'), true),
		set_config('synchronous_commit', current_setting('amends.synchronous_commit'), true)`
)

// ErrAborted is the error of whatever follows [Tx.Abort].
var ErrAborted = errors.New("the transaction was ended under a handler that did not return")

// idleMargin is how long a frozen process can keep its locks.
const idleMargin = 10 * time.Second

// Tx is one of the engine's transactions.
type Tx struct {
	db          *DB
	transaction *PlainTx
	SQL         *sqlx.Tx
	done        <-chan struct{} // of the context that it began with
	pinned      bool
	// saved means that saveSettings is queued or has run, and lent that a handler
	// has had the transaction since the settings were last restored.
	saved, lent bool
	aborted     bool
	// inStep means that a step's savepoint is open.
	inStep bool
	// setUp means that the first round trip was made.
	setUp bool
	// sawRows means that the caller may act on rows that the transaction read, so the
	// commit must wait for the synchronous standbys even if it wrote nothing.
	sawRows     bool
	skipStandby bool
	// queued holds commands that share the next round trip.
	queued []string
	// idle is a new limit on idle time that shares it too, or zero.
	idle time.Duration
}

// AllowIdle lets the transaction sit idle for d, such as while a handler runs,
// plus a margin. After that the server ends it and frees its locks.
func (tx *Tx) AllowIdle(d time.Duration) { tx.idle = d + idleMargin }

// LimitLockWait makes a statement fail as contended once it has waited d for a lock.
func (tx *Tx) LimitLockWait(d time.Duration) {
	tx.Queue(fmt.Sprintf(`SET LOCAL lock_timeout = %d`, milliseconds(d)))
}

func milliseconds(d time.Duration) int64 { return min(d.Milliseconds(), 1<<31-1) }

// SkipStandby lets the commit return before the synchronous standbys have the rows that
// were read. It is for work that nothing outside the database depends on.
func (tx *Tx) SkipStandby() { tx.skipStandby = true }

// CommitAsync lets the commit return before it is on disk. It is for bookkeeping
// whose loss in a crash costs only a repeated frame.
func (tx *Tx) CommitAsync() {
	tx.SkipStandby()
	tx.Queue(`SET LOCAL synchronous_commit = off`)
}

// Abort ends the transaction while another goroutine may still be using it.
// database/sql rolls it back as soon as that goroutine's statement is cancelled.
func (tx *Tx) Abort() {
	tx.aborted = true
	tx.transaction.Abort()
}

// LendToHandler is Lend for a user's handler. The engine's next statement runs
// with the role that the transaction had before.
func (tx *Tx) LendToHandler(ctx context.Context) (*sqlx.Tx, error) {
	tx.save()
	tx.Pin(false)
	err := tx.flush(ctx)
	tx.lent, tx.sawRows = true, true
	return tx.SQL, err
}

func (tx *Tx) save() {
	if !tx.saved {
		tx.saved = true
		tx.Queue(saveSettings)
	}
}

// Lend returns the transaction with the planner's settings as the user had them.
func (tx *Tx) Lend(ctx context.Context) (*sqlx.Tx, error) {
	tx.sawRows = true
	tx.restore()
	tx.Pin(false)
	return tx.SQL, tx.flush(ctx)
}

// Savepoint starts a step: writes that Keep or Undo will end. It does nothing if a step has
// started already.
func (tx *Tx) Savepoint(ctx context.Context) error {
	if tx.inStep {
		return nil
	}
	tx.save()
	tx.Pin(false)
	tx.inStep = true
	return tx.command(ctx, `SAVEPOINT amends_step`)
}

// EndStep ends the step that has started, if any, in the next round trip. No Undo can take
// back what is written after it.
func (tx *Tx) EndStep() {
	if tx.inStep {
		tx.inStep = false
		tx.Queue(`RELEASE SAVEPOINT amends_step`)
	}
}

// Keep keeps the step's writes, and starts another. It fails if one of the
// step's statements did.
func (tx *Tx) Keep(ctx context.Context) error {
	tx.restore()
	return tx.command(ctx, `RELEASE SAVEPOINT amends_step; SAVEPOINT amends_step`)
}

// A Next is what is likely to follow a step. A wrong one costs only a round trip.
type Next int

// What can follow a step.
const (
	NextStep      Next = iota // another step
	NextStatement             // one of the engine's frequent statements
	NextOther
)

// KeepChecked keeps the step's writes, and prepares for what is next in the same round trip. It
// first checks the deferred constraints, while the handler's role still holds. Undo can follow a
// failure.
func (tx *Tx) KeepChecked(ctx context.Context, next Next) error {
	tx.Queue(`SET CONSTRAINTS ALL IMMEDIATE`)
	tx.restore()
	tx.Queue(`RELEASE SAVEPOINT amends_step; SET CONSTRAINTS ALL DEFERRED`)
	switch next {
	case NextStep:
		tx.Queue(`SAVEPOINT amends_step`)
	case NextStatement:
		tx.Queue(pinPlans)
	}
	if err := tx.flush(ctx); err != nil {
		return err
	}
	tx.inStep, tx.pinned = next == NextStep, next == NextStatement
	return nil
}

func (tx *Tx) restore() {
	if tx.lent {
		tx.lent = false
		tx.Queue(restoreSettings)
	}
}

// Undo discards the step's writes, and starts another.
func (tx *Tx) Undo(ctx context.Context) error {
	tx.lent = false // The rollback restores the settings.
	return tx.command(ctx, `ROLLBACK TO SAVEPOINT amends_step`)
}

// Check returns an error if the transaction has failed or lost its connection.
func (tx *Tx) Check(ctx context.Context) error { return tx.command(ctx, `SELECT`) }

// Pin forces index scans for the following statements, or with false lets the planner choose.
func (tx *Tx) Pin(pinned bool) {
	if pinned {
		tx.restore()
	}
	switch {
	case pinned && !tx.pinned:
		tx.Queue(pinPlans)
	case !pinned && tx.pinned:
		tx.Queue(unpinPlans)
	}
	tx.pinned = pinned
}

// watched returns the context to run a statement with. lib/pq starts a goroutine
// for each one that can be cancelled, though it watches the transaction's already.
func (tx *Tx) watched(ctx context.Context) context.Context {
	if tx.db.server.LibPQ() && ctx.Done() == tx.done {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// Queue adds a command without parameters to the next round trip.
func (tx *Tx) Queue(command string) { tx.queued = append(tx.queued, command) }

func (tx *Tx) command(ctx context.Context, command string) error {
	tx.Queue(command)
	return tx.flush(ctx)
}

func (tx *Tx) flush(ctx context.Context) error {
	if tx.aborted {
		return ErrAborted
	}
	if tx.idle > 0 {
		tx.Queue(fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = %d`, milliseconds(tx.idle)))
		tx.idle = 0
	}
	if len(tx.queued) == 0 {
		return nil
	}
	commands := strings.Join(tx.queued, "; ")
	tx.queued = tx.queued[:0]
	if !tx.setUp {
		tx.setUp = true
		return tx.transaction.Setup(tx.watched(ctx), commands)
	}
	_, err := tx.SQL.ExecContext(tx.watched(ctx), commands)
	return err
}

// Exec runs a frequent statement with a pinned plan, and returns how many rows it changed.
func (tx *Tx) Exec(ctx context.Context, query string, args ...any) (int, error) {
	tx.Pin(true)
	if err := tx.flush(ctx); err != nil {
		return 0, err
	}
	return tx.db.ExecIn(tx.watched(ctx), tx.SQL, query, tx.db.escapeArgs(args)...)
}

// Collect runs a frequent query with a pinned plan, and scans each row into the fields of a
// new T.
func Collect[T any](ctx context.Context, tx *Tx, fields func(*T) []any, query string, args ...any) ([]T, error) {
	tx.Pin(true)
	if err := tx.flush(ctx); err != nil {
		return nil, err
	}
	rows, err := tx.db.query(tx.watched(ctx), tx.SQL.Tx, query, tx.db.escapeArgs(args)...)
	if err != nil {
		return nil, err
	}
	all, err := scanAll(rows, fields)
	tx.sawRows = tx.sawRows || len(all) > 0
	return all, err
}

// One is [Collect] for a query of at most one row. With none it returns sql.ErrNoRows.
func One[T any](ctx context.Context, tx *Tx, fields func(*T) []any, query string, args ...any) (T, error) {
	all, err := Collect(ctx, tx, fields, query, args...)
	if len(all) > 0 {
		return all[0], nil
	}
	if err == nil {
		err = sql.ErrNoRows
	}
	return *new(T), err
}

// Scalar is the fields function for a row that has one column.
func Scalar[T any](value *T) []any { return []any{value} }

// SelectAll runs a query that reads whole tables, planned afresh for their size,
// and scans its rows by column name.
func SelectAll[T any](ctx context.Context, tx *Tx, query string, args ...any) ([]T, error) {
	raw, err := tx.Lend(ctx)
	if err != nil {
		return nil, err
	}
	var all []T
	err = raw.SelectContext(ctx, &all, query, args...)
	return all, err
}

// SelectAllWithoutJIT is [SelectAll] for a query that may read millions of rows once, where
// compiling it would take longer than it saves.
func SelectAllWithoutJIT[T any](ctx context.Context, tx *Tx, query string, args ...any) ([]T, error) {
	tx.Pin(false)
	tx.Queue(`SET LOCAL jit = off`)
	return SelectAll[T](ctx, tx, query, args...)
}
