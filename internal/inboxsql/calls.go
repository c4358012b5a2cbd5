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

// A Call is one run of a call's handler, which holds the lease on its inbox row.
type Call struct {
	Key SourceKey
	ID  uuid.UUID
	// Timeout is when the run times out. No other run has the same, so it also
	// shows whether the row still belongs to this one.
	Timeout time.Time
	// NoEarlierEffect means that no run before this one can have had an effect.
	NoEarlierEffect bool
}

// LeaseCall gives a begun call to this process until margin after its timeout.
// It returns nil if the call has a verdict or is leased.
func LeaseCall(ctx context.Context, tx *pg.Tx, in SourceKey, id uuid.UUID, timeout, margin time.Duration) (*Call, error) {
	at, err := pg.One(ctx, tx, pg.Scalar[time.Time], `
		UPDATE amends.inbox
		SET timeout_time = clock_timestamp() + $4::interval, lease_time = clock_timestamp() + $4::interval + $5::interval
		WHERE consumer = $1 AND source = $2 AND message_id = $3
		  AND verdict IS NULL AND coalesce(lease_time, '-infinity') < clock_timestamp()
		RETURNING timeout_time`, in.Consumer, in.Source, id, pg.Interval(timeout), pg.Interval(margin))
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &Call{Key: in, ID: id, Timeout: at}, nil
}

// RenewCall extends a call's lease to d from now, unless it has been taken over.
func RenewCall(ctx context.Context, tx *pg.Tx, c Call, d time.Duration) error {
	_, err := tx.Exec(ctx, `
		UPDATE amends.inbox SET lease_time = greatest(lease_time, clock_timestamp() + $5::interval)
		WHERE consumer = $1 AND source = $2 AND message_id = $3 AND timeout_time = $4 AND verdict IS NULL AND lease_time IS NOT NULL`,
		c.Key.Consumer, c.Key.Source, c.ID, c.Timeout, pg.Interval(d))
	return err
}

// EndCall records a call's verdict, or with none frees it to be tried again. It
// reports false, and changes nothing, if another run has taken the call over. It
// can be repeated, as after a commit whose answer was lost.
func EndCall(ctx context.Context, tx *pg.Tx, c Call, o wire.Outcome) (bool, error) {
	n, err := tx.Exec(ctx, `
		UPDATE amends.inbox
		SET lease_time = NULL, verdict = nullif($5, ''), result = nullif($6, '')::json, reason = nullif($7, ''),
		    verdict_time = CASE WHEN $5 <> '' THEN coalesce(verdict_time, clock_timestamp()) END
		WHERE consumer = $1 AND source = $2 AND message_id = $3 AND timeout_time = $4
		  AND (verdict IS NULL OR verdict = $5 AND coalesce(result::text, '') = $6 AND coalesce(reason, '') = $7)`,
		c.Key.Consumer, c.Key.Source, c.ID, c.Timeout, o.Verdict, pg.FreeText(o.Result), pg.FreeText(o.Reason))
	return n > 0, err
}

// A CallState is what the inbox says of a message that may be a call.
type CallState struct {
	// Begun means that it has a row with no verdict.
	Begun  bool
	Leased bool
	// Postponed means that the lease is for a wait, and not for a run.
	Postponed bool
	// Overrun is how far the lease reaches past the call's timeout.
	Overrun time.Duration
}

// ReadCallState returns the state of a message's call.
func ReadCallState(ctx context.Context, tx *pg.Tx, in SourceKey, id uuid.UUID) (CallState, error) {
	state, err := pg.One(ctx, tx, func(s *CallState) []any { return []any{&s.Begun, &s.Leased, &s.Postponed, pg.OrZero(&s.Overrun)} }, `
		SELECT true, (lease_time >= clock_timestamp()) IS TRUE, (lease_time = retry_time) IS TRUE,
		       least(extract(epoch FROM coalesce(lease_time - timeout_time, '0')) * 1e9, 9e18)::bigint
		FROM amends.inbox WHERE consumer = $1 AND source = $2 AND message_id = $3 AND verdict IS NULL`,
		in.Consumer, in.Source, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return state, err
}
