package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// A Standing is how far a message has come, as its sender knows it.
type Standing struct {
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
func (tx *Tx) Lookup(ctx context.Context, consumer string, id uuid.UUID) (Standing, error) {
	standing, err := one(ctx, tx, func(s *Standing) []any {
		return []any{orZero(&s.Verdict), rawJSON(&s.Result), orZero(&s.Reason), orZero(&s.Error), &s.Settled, &s.Dead, &s.Revoked}
	}, `
		SELECT CASE WHEN NOT (`+undecided+`) THEN state END, result, reason, error, false, state = 'dead', revoked
		FROM amends.outbox WHERE consumer = $1 AND message_id = $2
		UNION ALL
		SELECT verdict, result, reason, error, true, false, revoked
		FROM amends.history WHERE consumer = $1 AND message_id = $2`, consumer, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return standing, err
}
