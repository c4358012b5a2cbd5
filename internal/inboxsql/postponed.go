package inboxsql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// PostponeCall ends a run whose handler asked to be run again after d, and keeps the row
// leased until then. It reports false if another run has taken the call over.
func PostponeCall(ctx context.Context, tx *pg.Tx, c Call, d time.Duration) (bool, error) {
	n, err := tx.Exec(ctx, `
		UPDATE amends.inbox
		SET lease_time = statement_timestamp() + $5::interval, retry_time = statement_timestamp() + $5::interval, no_effect = $6
		WHERE consumer = $1 AND source = $2 AND message_id = $3 AND timeout_time = $4 AND verdict IS NULL`,
		c.Key.Consumer, c.Key.Source, c.ID, c.Timeout, pg.Interval(d), c.NoEarlierEffect)
	return n > 0, err
}

// A Postponed is a call whose latest run asked to be run again later.
type Postponed struct {
	// Left is not positive once the wait is over.
	Left time.Duration
	// NoEffect means that no run so far can have had an effect.
	NoEffect bool
}

// LockPostponed locks a call that is postponed. For any other it returns the zero value.
func LockPostponed(ctx context.Context, tx *pg.Tx, in SourceKey, id uuid.UUID) (Postponed, error) {
	p, err := pg.One(ctx, tx, func(p *Postponed) []any { return []any{&p.Left, &p.NoEffect} }, `
		SELECT (extract(epoch FROM retry_time - clock_timestamp()) * 1e9)::bigint, no_effect IS TRUE FROM amends.inbox
		WHERE consumer = $1 AND source = $2 AND message_id = $3 AND verdict IS NULL AND lease_time = retry_time
		FOR NO KEY UPDATE`, in.Consumer, in.Source, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return p, err
}

// RejectPostponed rejects a postponed call that has had no effect, if the frame is a
// revoke or has expired. It returns the reason, or "" if it changed nothing.
func RejectPostponed(ctx context.Context, tx *pg.Tx, in SourceKey, f *wire.Frame) (string, error) {
	if !f.Revoked && f.Deadline.IsZero() {
		return "", nil
	}
	reason, err := pg.One(ctx, tx, pg.Scalar[string], `
		UPDATE amends.inbox
		SET verdict = 'rejected', lease_time = NULL,
		    reason = CASE WHEN nullif($5, '')::timestamptz <= statement_timestamp() THEN 'deadline passed' ELSE 'revoked by the sender' END
		WHERE consumer = $1 AND source = $2 AND message_id = $3 AND verdict IS NULL AND lease_time = retry_time AND no_effect
		  AND ($4 OR nullif($5, '')::timestamptz <= statement_timestamp())
		RETURNING reason`, in.Consumer, in.Source, f.ID, f.Revoked, pg.TimeText(f.Deadline))
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return reason, err
}
