package pg

import (
	"context"
	"database/sql/driver"
	"errors"
)

// A session is one of lib/pq's connections.
type session interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// unprepared is a session that leaves no statement on the server. lib/pq names
// them 1, 2, 3 on every connection, so behind a pooler one client's name would
// run another's SQL.
type unprepared struct{ session }

func (u unprepared) Prepare(query string) (driver.Stmt, error) {
	return statement{u.session, query}, nil
}

func (u unprepared) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	return u.Prepare(query)
}

// A statement sends its text each time that it runs.
type statement struct {
	session session
	query   string
}

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.session.ExecContext(ctx, s.query, args)
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.session.QueryContext(ctx, s.query, args)
}

func (statement) NumInput() int { return -1 } // The server counts them.
func (statement) Close() error  { return nil }

// Exec and Query complete driver.Stmt; database/sql calls the two above instead.

func (statement) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (statement) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
