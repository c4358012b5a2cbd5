package pg

import (
	"errors"
	"fmt"

	"github.com/amends/amends/internal/logutil"
)

var (
	// ErrUnreachable reports a transaction that could not begin. Nothing was written.
	ErrUnreachable = errors.New("cannot use the database")
	// ErrInDoubt reports a commit that was not confirmed. The transaction may have
	// committed, may yet commit, or may be lost in a failover.
	ErrInDoubt = errors.New("the transaction may or may not have been committed")
)

// The reasons why a server that answers cannot take writes.
var (
	ErrStandby       = logutil.NewCause("the server is a standby")
	ErrFenced        = logutil.NewCause("the server is read-only (default_transaction_read_only is on)")
	ErrStandbyAway   = logutil.NewCause("commits are waiting for a synchronous standby that does not answer")
	ErrDiskFull      = logutil.NewCause("the server's disk is full")
	errWaitCancelled = errors.New("its wait for the synchronous standby was cancelled")
)

const (
	codeFeatureNotSupported = "0A000" // BEGIN READ WRITE on a standby
	codeReadOnly            = "25006"
	codeDiskFull            = "53100"
)

func unreachable(cause error) error { return fmt.Errorf("%w: %w", ErrUnreachable, cause) }

func inDoubt(cause error) error { return fmt.Errorf("%w: %w", ErrInDoubt, cause) }

// serverError is an error from PostgreSQL, whichever driver reports it.
type serverError interface {
	error
	SQLState() string
}

// SQLState returns the code of an error from PostgreSQL, or "" for any other error.
func SQLState(err error) string {
	if server, ok := errors.AsType[serverError](err); ok {
		return server.SQLState()
	}
	return ""
}
