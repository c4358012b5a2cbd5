package jobsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
)

// PurgeIdempotencyKeys deletes up to limit keys from before the cutoff, starting at floor.
// A key stays while its message is in the outbox, or a repeat would send it again.
func PurgeIdempotencyKeys(ctx context.Context, tx *pg.Tx, cutoff time.Time, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, `
		WITH gone AS (
			DELETE FROM amends.idempotency_keys WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM amends.idempotency_keys k WHERE create_time >= $1 AND create_time < $2
				  AND (SELECT true FROM amends.outbox o WHERE o.message_id = k.message_id LIMIT 1) IS NULL
				ORDER BY create_time LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time)
		SELECT count(*), max(create_time)::text FROM gone`, floor, cutoff, limit)
}
