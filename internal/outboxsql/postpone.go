package outboxsql

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// Postpone makes each locked row wait as its consumer asked, and counts no failure. The consumer's
// text is the row's reason until a failure or a verdict follows.
func Postpone(ctx context.Context, tx *pg.Tx, consumer string, waits map[uuid.UUID]Failure) error {
	if len(waits) == 0 {
		return nil
	}
	rows := pg.PerRow[Failure](waits)
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox o
		SET (reason, failed_attempt, due_time) = (
		        SELECT f.error, greatest(f.attempt, o.failed_attempt), clock_timestamp() + make_interval(secs => f.wait / 1e9)
		        FROM jsonb_to_record($3::jsonb -> o.message_id::text) AS f (attempt integer, error text, wait float8)),
		    send_time = NULL, parked_behind = NULL, update_time = statement_timestamp()
		WHERE consumer = $1 AND message_id = ANY ($2)`, consumer, rows.IDs(), rows)
	return err
}
