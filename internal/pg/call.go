package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"

	"github.com/lib/pq"
)

// With lib/pq, a call and the commands around it travel as one query with no
// parameters. That is one round trip on any pool, and a pooler cannot split it
// between two sessions. Other drivers take one statement at a time.

// callSettings start the implicit transaction of a call.
const callSettings = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '3s'; `

// Call runs one of the engine's SQL functions in a transaction of its own, and scans
// each row into the fields of a new T. It does not wait for synchronous standbys.
//
// lib/pq runs the call again if the connection is lost, so that must do no harm.
func Call[T any](ctx context.Context, db *DB, fields func(*T) []any, function string, args ...any) ([]T, error) {
	if !db.server.LibPQ() {
		return Get(ctx, db, func(tx *Tx) ([]T, error) {
			tx.SkipStandby()
			return CallIn(ctx, tx, fields, function, args...)
		})
	}
	if err := db.CheckNotTooNew(ctx); err != nil {
		return nil, err
	}
	if err := db.server.checkIfSuspect(ctx); err != nil {
		return nil, err
	}
	call, err := inlineCall(function, db.escapeArgs(args))
	if err != nil {
		return nil, err
	}
	var all []T
	err = db.onKeptConn(ctx, func(conn queryer) error {
		rows, err := conn.QueryContext(ctx, callSettings+`SELECT * FROM `+call)
		if err == nil {
			all, err = scanAll(rows, fields)
		}
		return err
	})
	db.server.Observe(err)
	return all, err
}

// CallIn is Call in a transaction that has begun.
func CallIn[T any](ctx context.Context, tx *Tx, fields func(*T) []any, function string, args ...any) ([]T, error) {
	placeholders := make([]string, len(args))
	for i := range args {
		placeholders[i] = "$" + strconv.Itoa(i+1)
	}
	return Collect(ctx, tx, fields, `SELECT * FROM `+function+`(`+strings.Join(placeholders, ", ")+`)`, args...)
}

// CallThenSavepoint is [CallIn] for a function that returns at most one row. If it does
// return one, [Tx.Savepoint] follows. At the start of a transaction, all that is one round trip.
//
// If there is no row, the caller must end the transaction without writing.
func CallThenSavepoint[T any](ctx context.Context, tx *Tx, fields func(*T) []any, function string, args ...any) ([]T, error) {
	// Behind a pooler, the first commands include a query, whose rows would come before the call's.
	if tx.setUp || !tx.db.server.LibPQ() || tx.transaction.mayBePooled() {
		all, err := CallIn(ctx, tx, fields, function, args...)
		if err != nil || len(all) == 0 {
			return nil, err
		}
		return all, tx.Savepoint(ctx)
	}
	call, err := inlineCall(function, tx.db.escapeArgs(args))
	if err != nil {
		return nil, err
	}
	query := strings.Join(tx.queued, "; ") +
		fmt.Sprintf(`; SELECT amends.before_handler('%d'), * FROM %s; SAVEPOINT amends_step`, milliseconds(tx.idle), call)
	tx.queued, tx.idle, tx.setUp = tx.queued[:0], 0, true

	rows, err := tx.SQL.QueryContext(tx.watched(ctx), query)
	if err != nil {
		return nil, err
	}
	var serverKind int64
	all, err := scanAll(rows, func(row *T) []any { return append([]any{&serverKind}, fields(row)...) })
	if err != nil || len(all) == 0 {
		return nil, err
	}
	tx.saved, tx.sawRows, tx.inStep = true, true, true
	return all, tx.transaction.acceptServer(serverKind)
}

// scanAll reads to the end of the server's answer, so it sees an error of the commit too.
func scanAll[T any](rows *sql.Rows, fields func(*T) []any) ([]T, error) {
	defer rows.Close()
	var all []T
	for rows.Next() {
		all = append(all, *new(T))
		if err := rows.Scan(fields(&all[len(all)-1])...); err != nil {
			return nil, err
		}
	}
	return all, rows.Err()
}

// inlineCall writes a call with its arguments as quoted literals.
func inlineCall(function string, args []any) (string, error) {
	literals := make([]string, len(args))
	for i, arg := range args {
		value, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return "", fmt.Errorf("argument %d of %s: %w", i+1, function, err)
		}
		switch value := value.(type) {
		case nil:
			literals[i] = "NULL"
		case string:
			literals[i] = pq.QuoteLiteral(value)
		case int64, bool:
			literals[i] = pq.QuoteLiteral(fmt.Sprint(value))
		default:
			return "", fmt.Errorf("argument %d of %s: cannot write a %T", i+1, function, value)
		}
	}
	return function + "(" + strings.Join(literals, ", ") + ")", nil
}
