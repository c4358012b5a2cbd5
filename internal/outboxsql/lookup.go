package outboxsql

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A MessageStatus is how far a message has come, as its sender knows it.
type MessageStatus struct {
	Type    string
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	Error   string
	Settled bool
	Dead    bool
	Revoked bool
}

// Lookup returns the status of each message that is known. Both tables are read in
// one snapshot, so a message that is being settled is in exactly one.
func Lookup(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) (map[uuid.UUID]MessageStatus, error) {
	type row struct {
		id uuid.UUID
		MessageStatus
	}
	rows, err := pg.Collect(ctx, tx, func(r *row) []any {
		return []any{&r.id, &r.Type, pg.OrZero(&r.Verdict), pg.RawJSON(&r.Result), pg.OrZero(&r.Reason), pg.OrZero(&r.Error), &r.Settled, &r.Dead, &r.Revoked}
	}, `
		SELECT wanted.id, found.* FROM unnest($2::uuid[]) wanted (id), LATERAL (
			SELECT type, CASE WHEN state IN ('applied', 'rejected') THEN state END, result,
			       CASE WHEN state IN ('applied', 'rejected') THEN reason END, error, false, state = 'dead', revoked
			FROM amends.outbox WHERE consumer = $1 AND message_id = wanted.id
			UNION ALL
			SELECT type, verdict, result, reason, error, true, false, revoked
			FROM amends.history WHERE consumer = $1 AND message_id = wanted.id) found`, consumer, pg.IDArray(ids))
	statuses := make(map[uuid.UUID]MessageStatus, len(rows))
	for _, r := range rows {
		statuses[r.id] = r.MessageStatus
	}
	return statuses, err
}
