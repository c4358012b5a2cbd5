package shop

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net"
	"path"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lib/pq"

	"github.com/amends/amends/test/harness"
)

// A fault is a way in which a statement fails.
type fault string

const (
	// The server answers with an error, and the connection stays open.
	refusedBefore fault = "refused before it runs"
	resetBefore   fault = "connection reset before it runs"
	// For a COMMIT, these two are a commit whose answer is lost.
	resetAfter fault = "connection reset after it runs"
	// lib/pq reports this as ErrBadConn, so database/sql silently repeats a
	// statement that is outside a transaction.
	closedAfter fault = "connection closed after it runs"
)

// A step is one statement at its place in an order's round trip.
type step struct {
	database, query string
	// callers tells apart equal statements, such as the COMMITs of two transactions.
	callers string
	// repeat counts the earlier runs of the statement in the same round trip.
	repeat int
}

func (s step) String() string {
	return fmt.Sprintf("%s: %.70s (repeat %d) in %s", s.database, strings.Join(strings.Fields(s.query), " "), s.repeat, s.callers)
}

// maxRepeats bounds the steps of a poll, which repeats for as long as an order takes.
const maxRepeats = 1

// An injector records the steps of each round trip, and fails the first one that
// it has not failed before.
type injector struct {
	fault fault

	mu     sync.Mutex
	failed map[step]bool
	runs   map[step]int // nil between round trips
	hit    *step
}

// during runs one round trip, and returns the step that was failed, or nil if
// every step had been failed before.
func (in *injector) during(roundTrip func()) *step {
	in.mu.Lock()
	in.runs, in.hit = map[step]int{}, nil
	in.mu.Unlock()

	roundTrip()

	in.mu.Lock()
	defer in.mu.Unlock()
	in.runs = nil
	return in.hit
}

// functionCall matches a call of one of the engine's SQL functions. Its arguments are in the
// statement's text, and would make each call a new step.
var functionCall = regexp.MustCompile(`(?s)(amends\.\w+)\(.*`)

func (in *injector) shouldFail(database, query string) bool {
	s := step{database: database, query: functionCall.ReplaceAllString(query, "$1"), callers: callSites()}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.runs == nil || in.hit != nil {
		return false
	}
	repeat := in.runs[s]
	in.runs[s]++
	s.repeat = repeat
	if repeat > maxRepeats || in.failed[s] {
		return false
	}
	in.failed[s], in.hit = true, &s
	return true
}

// hasFailed reports whether a statement that contains text was failed.
func (in *injector) hasFailed(database, text string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for s := range in.failed {
		if s.database == database && strings.Contains(s.query, text) {
			return true
		}
	}
	return false
}

// callSites lists the product's own lines on the stack, innermost first.
func callSites() string {
	var lines []string
	stack := make([]uintptr, 64)
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.Contains(frame.Function, "/amends") && !strings.HasSuffix(frame.File, "_test.go") {
			lines = append(lines, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line))
		}
	}
	return strings.Join(lines, " ")
}

// open returns a pool whose statements pass through the injector.
func (in *injector) open(t *testing.T, database, url string) *sql.DB {
	connector, err := pq.NewConnector(url)
	harness.Must(t, err)
	db := sql.OpenDB(faultyConnector{Connector: connector, injector: in, database: database})
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { harness.Must(t, db.Close()) })
	return db
}

type faultyConnector struct {
	driver.Connector
	injector *injector
	database string
}

func (c faultyConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &faultyConn{pqConn: conn.(pqConn), injector: c.injector, database: c.database}, nil
}

type pqConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Validator
}

type faultyConn struct {
	pqConn
	injector *injector
	database string
	closed   bool
}

// run runs a statement, or fails it. discard releases the result of a statement
// whose answer is lost.
func (c *faultyConn) run(query string, statement func() error, discard func()) error {
	if c.closed {
		return driver.ErrBadConn
	}
	if !c.injector.shouldFail(c.database, query) {
		return statement()
	}
	fault := c.injector.fault
	if fault == refusedBefore {
		_, err := c.pqConn.ExecContext(context.Background(), `DO 'BEGIN RAISE ''injected error''; END'`, nil)
		return err
	}
	if fault != resetBefore && statement() == nil && discard != nil {
		discard()
	}
	_ = c.Close()
	if fault == closedAfter {
		return driver.ErrBadConn
	}
	return &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
}

func (c *faultyConn) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	return c.pqConn.Close()
}

func (c *faultyConn) IsValid() bool { return !c.closed && c.pqConn.IsValid() }

func (c *faultyConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = c.run(query, func() (err error) {
		result, err = c.pqConn.ExecContext(ctx, query, args)
		return err
	}, nil)
	return result, err
}

func (c *faultyConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (rows driver.Rows, err error) {
	err = c.run(query, func() (err error) {
		rows, err = c.pqConn.QueryContext(ctx, query, args)
		return err
	}, func() { _ = rows.Close() })
	return rows, err
}

func (c *faultyConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx := &faultyTx{conn: c}
	err := c.run("BEGIN", func() (err error) {
		tx.inner, err = c.pqConn.BeginTx(ctx, options)
		return err
	}, func() { _ = tx.inner.Rollback() })
	return tx, err
}

// Prepare prepares nothing on the server, so a statement is the same step
// whether or not the code has prepared it.
func (c *faultyConn) Prepare(query string) (driver.Stmt, error) {
	return faultyStmt{conn: c, query: query}, nil
}

type faultyTx struct {
	conn  *faultyConn
	inner driver.Tx
}

func (tx *faultyTx) Commit() error   { return tx.end("COMMIT", tx.inner.Commit) }
func (tx *faultyTx) Rollback() error { return tx.end("ROLLBACK", tx.inner.Rollback) }

// end rolls back if the statement did not run, as the server does when it
// refuses a COMMIT.
func (tx *faultyTx) end(query string, statement func() error) error {
	ran := false
	err := tx.conn.run(query, func() error {
		ran = true
		return statement()
	}, nil)
	if !ran {
		_ = tx.inner.Rollback()
	}
	return err
}

type faultyStmt struct {
	driver.Stmt // nil: database/sql calls only the methods below
	conn        *faultyConn
	query       string
}

func (faultyStmt) NumInput() int { return -1 }
func (faultyStmt) Close() error  { return nil }

func (s faultyStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s faultyStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}
