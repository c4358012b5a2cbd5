package pg

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/lib/pq"
)

const (
	// commitGrace is how long Commit still waits for an answer after its context ends.
	commitGrace = 2 * time.Second
	// unwatchedCommit is how long a commit may take, with a driver that hides
	// warnings, before its wait for the standby is presumed to have been cancelled.
	unwatchedCommit = time.Second
)

// Commit commits, and never asks the server to cancel that. PostgreSQL would stop
// waiting for its synchronous standby, and report success.
//
// If no answer comes, or the context ends first, the error wraps [ErrInDoubt]. After
// any other error nothing was committed.
func (tx *PlainTx) Commit() error {
	if !tx.detach() || tx.life.Err() != nil || tx.caller.Err() != nil {
		tx.abort()
		return cmp.Or(tx.caller.Err(), sql.ErrTxDone)
	}
	tx.committing = true
	if tx.caller.Done() == nil {
		return tx.commit()
	}
	// The goroutine can outlive this call. It holds one of the pool's connections
	// until the server answers or the connection fails.
	answer := make(chan error, 1)
	go func() { answer <- tx.commit() }()
	select {
	case err := <-answer:
		return err
	case <-tx.caller.Done():
	}
	select {
	case err := <-answer:
		return err
	case <-time.After(commitGrace):
		tx.pool.health.markSuspect()
		return inDoubt(errNoAnswer)
	}
}

var errNoAnswer = errors.New("the server did not answer COMMIT in time")

func (tx *PlainTx) commit() error {
	defer tx.release()
	var err error
	if tx.synchronous {
		err = tx.commitSynchronously()
	} else {
		err = tx.SQL.Commit()
	}
	if err == nil || tx.readOnly || rolledBack(err) {
		tx.pool.Observe(err)
		return err
	}
	tx.pool.health.markSuspect()
	return inDoubt(err)
}

// rolledBack reports whether an error from COMMIT shows that the transaction rolled back.
func rolledBack(err error) bool {
	code := SQLState(err)
	for _, sessionEnded := range []string{"08", "57P", "58", "XX"} {
		if strings.HasPrefix(code, sessionEnded) {
			return false
		}
	}
	return code != "" || errors.Is(err, pq.ErrInFailedTransaction) || errors.Is(err, sql.ErrTxDone)
}

// commitSynchronously fails if someone else cancels the wait for the standby, as
// pg_cancel_backend does. PostgreSQL then reports success, with only a warning.
func (tx *PlainTx) commitSynchronously() error {
	slow := time.AfterFunc(slowCommit, tx.pool.health.markSuspect)
	defer slow.Stop()

	var cancelled bool
	restore, watched := tx.watchNotices(func(notice *pq.Error) {
		cancelled = cancelled || notice.Routine == "SyncRepWaitForLSN"
	})
	defer restore()
	start := time.Now()
	switch err := tx.SQL.Commit(); {
	case err != nil:
		return err
	case cancelled:
		return errWaitCancelled
	case !watched && time.Since(start) > unwatchedCommit:
		return tx.waitForStandbyAgain()
	}
	return nil
}

// waitForStandbyAgain commits empty transactions until one is confirmed promptly.
func (tx *PlainTx) waitForStandbyAgain() error {
	const tries = 3
	for range tries {
		start := time.Now()
		if _, err := tx.conn.ExecContext(context.WithoutCancel(tx.caller), forceStandbyWait); err != nil {
			// Flattened, as its code says nothing about the commit before.
			return errors.New(err.Error())
		}
		if time.Since(start) <= unwatchedCommit {
			return nil
		}
	}
	return ErrStandbyAway
}

// watchNotices also passes the connection's notices to see, until restore is called.
// It reports false if the connection is not lib/pq's.
func (tx *PlainTx) watchNotices(see func(*pq.Error)) (restore func(), watched bool) {
	var previous func(*pq.Error)
	watched = tx.withLibPQ(func(conn driver.Conn) {
		previous = pq.NoticeHandler(conn)
		pq.SetNoticeHandler(conn, func(notice *pq.Error) {
			see(notice)
			if previous != nil {
				previous(notice)
			}
		})
	})
	return func() { tx.withLibPQ(func(conn driver.Conn) { pq.SetNoticeHandler(conn, previous) }) }, watched
}

// withLibPQ calls use with lib/pq's connection, and reports whether there is one.
func (tx *PlainTx) withLibPQ(use func(driver.Conn)) (found bool) {
	_ = tx.conn.Raw(func(raw any) error {
		if wrapped, ok := raw.(*ownConn); ok {
			raw = wrapped.session
		}
		if wrapped, ok := raw.(unprepared); ok {
			raw = wrapped.session
		}
		// lib/pq does not export the type, and panics on any other.
		t := reflect.TypeOf(raw)
		conn, ok := raw.(driver.Conn)
		found = ok && t.Kind() == reflect.Pointer && t.Elem().PkgPath() == reflect.TypeFor[pq.Driver]().PkgPath()
		if found {
			use(conn)
		}
		return nil
	})
	return found
}
