package outboxsql

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// A Written is a message in the outbox that has no verdict.
type Written struct {
	Draft
	Revoked bool
}

// ListWritten returns all of them, in the order of their sending. NotBefore is set
// while one is not due. It reads the whole outbox, and is for tests.
func ListWritten(ctx context.Context, tx *pg.Tx) ([]Written, error) {
	return pg.Collect(ctx, tx, func(w *Written) []any {
		return []any{
			&w.ID, &w.Consumer, &w.Type, pg.RawJSON(&w.Payload), pg.OrZero(&w.Key), pg.OrZero(&w.Listener), pg.OrZero(&w.CorrelationID),
			pg.OrZero(&w.NotBefore), pg.OrZero(&w.Deadline), &w.Revoked, pg.Headers(&w.Headers),
		}
	}, `
		SELECT message_id, consumer, type, payload, key, listener, correlation_id,
		       CASE WHEN due_time > statement_timestamp() THEN due_time END, deadline, revoked, headers
		FROM amends.outbox WHERE state NOT IN ('applied', 'rejected') ORDER BY id`)
}
