package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
)

// Transient reports whether an error from the database comes from an outage or
// from contention, and so says nothing about the work that met it.
func Transient(err error) bool { return Contended(err) || Unavailable(err) || Disconnected(err) }

// Contended reports a deadlock, a serialization failure or a lock that was not
// granted in time.
func Contended(err error) bool {
	code := SQLState(err)
	return code == "40001" || code == "40P01" || code == "55P03"
}

// Unavailable reports a server that is away, stopping, read-only or out of room.
// Two codes of those classes are one statement's own fault: a protocol violation,
// and an exceeded limit such as temp_file_limit.
func Unavailable(err error) bool {
	if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrInDoubt) {
		return true
	}
	if code := SQLState(err); len(code) == 5 {
		return slices.Contains([]string{"08", "53", "58"}, code[:2]) && code != "08P01" && code != "53400" ||
			code[:3] == "57P" || code == "25006" || code == "25P03"
	}
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone)
}

// Disconnected reports a network error, which could be any connection's.
func Disconnected(err error) bool {
	// This is how pgx reports a connection that has closed. One that is only busy has no cause.
	if own, ok := errors.AsType[pgxError](err); ok && errors.Unwrap(own) != nil && !Cancelled(err) {
		return true
	}
	// A bare errno passes for a net.Error, though it may be a file's.
	cause, network := errors.AsType[net.Error](err)
	if _, errno := cause.(syscall.Errno); errno {
		return false
	}
	return network && !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// A pgxError is an error of pgx's connection, and not of the server.
type pgxError interface {
	error
	SafeToRetry() bool
}

// Aborted reports a statement that was refused because an earlier one had failed.
func Aborted(err error) bool { return SQLState(err) == "25P02" }

// Cancelled reports a statement that its own context or timeout ended.
func Cancelled(err error) bool {
	return SQLState(err) == "57014" || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
