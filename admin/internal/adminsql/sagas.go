package adminsql

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// LockSaga locks the instance with the name $1 and the key $2.
const LockSaga = `SELECT FROM amends.sagas WHERE name = $1 AND key = $2 FOR NO KEY UPDATE`

// HasRetryOrSkip says whether such a request waits for the instance with the name $1 and the key $2.
const HasRetryOrSkip = `
	SELECT EXISTS (
		SELECT FROM amends.saga_mail
		WHERE saga = (SELECT id FROM amends.sagas WHERE name = $1 AND key = $2) AND kind IN ('retry', 'skip'))`

// A CancelState is what decides whether a cancel would do anything to an instance.
type CancelState struct {
	Pivoted, Compensating bool
	// Requested means that an earlier cancel has not been acted on yet.
	Requested bool
	// Handled means that its definition acts on a cancel, and HandledHere that
	// it is a machine whose present state does.
	Handled, HandledHere bool
}

// ReadCancelState returns the zero state if there is no such instance.
func ReadCancelState(ctx context.Context, tx *pg.Tx, name, key string) (CancelState, error) {
	states, err := pg.Collect(ctx, tx, func(s *CancelState) []any {
		return []any{&s.Pivoted, &s.Compensating, &s.Requested, &s.Handled, &s.HandledHere}
	}, `
		SELECT (progress ->> 'pivoted' = 'true') IS TRUE,
		       due_time IS NOT NULL AND (status = 'compensating' OR progress ->> 'turned' = 'true') IS TRUE,
		       EXISTS (SELECT FROM amends.saga_mail WHERE saga = s.id AND kind = 'cancel'),
		       (graph @? '$.nodes[*].action' OR graph @> '{"edges": [{"label": "cancel"}]}') IS TRUE,
		       (graph -> 'edges' @> jsonb_build_array(jsonb_build_object('label', 'cancel', 'from', state))) IS TRUE
		FROM amends.sagas s LEFT JOIN amends.saga_definitions USING (name, version)
		WHERE name = $1 AND key = $2`, name, key)
	if len(states) == 0 {
		return CancelState{}, err
	}
	return states[0], err
}
