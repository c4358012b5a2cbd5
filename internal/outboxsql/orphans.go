package outboxsql

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A Ref names one row of the outbox. The zero Ref sorts before every other.
type Ref struct {
	ID       uuid.UUID `json:"id"`
	Consumer string    `json:"consumer"`
}

// UnparkOrphans looks at up to limit parked rows after a predecessor, and makes
// due those that no verdict will ever unpark, as their predecessors were deleted
// or decided by hand. It returns how many, and where to go on or the zero Ref.
//
// Unparking cannot break a key's order: the claim looks for a predecessor again.
func UnparkOrphans(ctx context.Context, tx *pg.Tx, after Ref, limit int) (freed int, next Ref, err error) {
	type parked struct {
		Ref
		behind uuid.UUID
		orphan bool
	}
	rows, err := pg.Collect(ctx, tx, func(p *parked) []any { return []any{&p.ID, &p.Consumer, &p.behind, &p.orphan} }, `
		SELECT message_id, consumer, parked_behind, (
			SELECT true FROM amends.outbox p
			WHERE p.message_id = o.parked_behind AND p.consumer = o.consumer AND state NOT IN ('applied', 'rejected')) IS NULL
		FROM amends.outbox o WHERE parked_behind IS NOT NULL AND (parked_behind, consumer) > ($1, $2)
		ORDER BY parked_behind, consumer LIMIT $3`, after.ID, after.Consumer, limit)
	if err != nil {
		return 0, Ref{}, err
	}
	orphans := map[string][]uuid.UUID{}
	for _, row := range rows {
		next = (Ref{row.behind, row.Consumer})
		if row.orphan {
			orphans[row.Consumer] = append(orphans[row.Consumer], row.ID)
		}
	}
	for consumer, ids := range orphans {
		n, err := tx.Exec(ctx, `
			UPDATE amends.outbox SET parked_behind = NULL WHERE consumer = $1 AND message_id = ANY (ARRAY(
				SELECT message_id FROM amends.outbox WHERE consumer = $1 AND message_id = ANY ($2) FOR UPDATE SKIP LOCKED))`,
			consumer, pg.IDArray(ids))
		freed += n
		if err != nil {
			return 0, Ref{}, err
		}
	}
	return freed, next, nil
}
