package outboxsql

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A MessageStatus is how far a message has come, as its sender knows it.
type MessageStatus struct {
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	Error   string
	Settled bool
	Dead    bool
	Revoked bool
}

// Lookup returns a message's standing. Both tables are read in one snapshot, so
// a message that is being settled is in exactly one.
func Lookup(ctx context.Context, tx *pg.Tx, consumer string, id uuid.UUID) (MessageStatus, error) {
	standing, err := pg.One(ctx, tx, func(s *MessageStatus) []any {
		return []any{pg.OrZero(&s.Verdict), pg.RawJSON(&s.Result), pg.OrZero(&s.Reason), pg.OrZero(&s.Error), &s.Settled, &s.Dead, &s.Revoked}
	}, `
		SELECT CASE WHEN NOT (`+IsUndecided+`) THEN state END, result, reason, error, false, state = 'dead', revoked
		FROM amends.outbox WHERE consumer = $1 AND message_id = $2
		UNION ALL
		SELECT verdict, result, reason, error, true, false, revoked
		FROM amends.history WHERE consumer = $1 AND message_id = $2`, consumer, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return standing, err
}
