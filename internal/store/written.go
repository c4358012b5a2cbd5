package store

import "context"

// A Written is a message in the outbox that has no verdict.
type Written struct {
	Draft
	Revoked bool
}

// Written returns all of them, in the order of their sending. NotBefore is set
// while one is not due. It reads the whole outbox, and is for tests.
func (tx *Tx) Written(ctx context.Context) ([]Written, error) {
	return collect(ctx, tx, func(w *Written) []any {
		return []any{
			&w.ID, &w.Consumer, &w.Type, rawJSON(&w.Payload), orZero(&w.Key), orZero(&w.Listener), orZero(&w.CorrelationID),
			orZero(&w.NotBefore), orZero(&w.Deadline), &w.Revoked,
		}
	}, `
		SELECT message_id, consumer, type, payload, key, listener, correlation_id,
		       CASE WHEN due_time > statement_timestamp() THEN due_time END, deadline, revoked
		FROM amends.outbox WHERE `+undecided+` ORDER BY id`)
}
