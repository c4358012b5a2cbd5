package amendspgx

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/amends/amends/internal/attempt"
)

var (
	errNoDatabase  = errors.New("there is no transaction: a call has none, and nor has sagatest without Config.DB")
	errOtherDriver = errors.New("amendspgx.Tx needs a client on a database from amendspgx.OpenDB")
	errBusy        = errors.New("the transaction is busy with another statement: close its rows first, and use it from one goroutine")
)

// A loanRequest is the argument of a statement that asks for the transaction itself.
// So it passes through any wrapper of a message.Tx, on its way to the connection.
type loanRequest struct{ loan *loan }

// Value is called only by other drivers, and makes them refuse the request unsent.
func (loanRequest) Value() (driver.Value, error) { return nil, errOtherDriver }

// RewriteQuery does the same for pgx's own driver.
func (loanRequest) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return "", nil, errOtherDriver
}

// ReportTo implements attempt.Borrower.
func (r loanRequest) ReportTo(observer attempt.Observer) (end func()) {
	r.loan.observer = observer
	return r.loan.end
}

// noObserver serves a transaction that no engine is watching, as under sagatest.
type noObserver struct{}

func (noObserver) Begin(ctx context.Context) context.Context { return ctx }
func (noObserver) Finish(context.Context, error)             {}

// A loan is one handler's use of a transaction.
type loan struct {
	// refusal is why there is no transaction.
	refusal     error
	transaction *transaction
	observer    attempt.Observer
	// ended is guarded by transaction.mu.
	ended bool
}

// end closes the results that the handler left open, and refuses further statements.
func (l *loan) end() {
	t := l.transaction
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	l.ended = true
	if t.unread != nil {
		t.unread.closeLocked(pgx.ErrTxClosed)
	}
}

// lock takes the connection for a new statement. It does not wait, as the holder
// may be the caller itself, in a callback of a batch or a copy.
func (l *loan) lock() error {
	if l.refusal != nil {
		return l.refusal
	}
	t := l.transaction
	if !t.mu.TryLock() {
		return errBusy
	}
	switch {
	case l.ended || t.ended:
		t.mu.Unlock()
		return pgx.ErrTxClosed
	case t.unread != nil:
		t.mu.Unlock()
		return errBusy
	}
	return nil
}

// run runs a statement that is over when it returns.
func (l *loan) run(ctx context.Context, statement func(context.Context) error) error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.transaction.mu.Unlock()
	err := statement(l.observer.Begin(ctx))
	l.observer.Finish(ctx, err)
	return err
}

// open runs a statement whose results are read later. start returns what closes them.
func (l *loan) open(ctx context.Context, start func(context.Context) (closeResults func() error)) *results {
	if err := l.lock(); err != nil {
		return &results{err: err}
	}
	t := l.transaction
	defer t.mu.Unlock()
	closeResults := start(l.observer.Begin(ctx))
	t.unread = &results{transaction: t, finish: func() error {
		err := closeResults()
		l.observer.Finish(ctx, err)
		return err
	}}
	return t.unread
}

// results are a statement's rows, or a batch's results, that are still on the connection.
type results struct {
	// transaction is nil if the statement was refused.
	transaction *transaction
	// finish is nil once they are closed.
	finish func() error
	err    error
}

// read calls use with the connection locked, unless the results are closed. It
// reports whether it did, and returns the error that they were closed with.
func (r *results) read(use func()) (open bool, err error) {
	if r.transaction == nil {
		return false, r.err
	}
	r.transaction.mu.Lock()
	defer r.transaction.mu.Unlock()
	open = r.finish != nil
	if open {
		use()
	}
	return open, r.err
}

func (r *results) close() error {
	_, err := r.read(func() { r.closeLocked(nil) })
	return err
}

// closeLocked closes open results. Their reader gets the statement's error, or else cause.
func (r *results) closeLocked(cause error) {
	finish := r.finish
	r.finish, r.transaction.unread = nil, nil
	r.err = cmp.Or(finish(), cause)
}
