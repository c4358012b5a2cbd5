package attempt

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// NoteStart records that a named part has started. It returns how many of the part's
// earlier starts no clean stop has followed, which includes those of live replicas.
// The count begins again after an hour with no start.
func (g Guard) NoteStart(ctx context.Context, part string) (unstopped int, err error) {
	return pg.Get(ctx, g.DB, func(tx *pg.Tx) (int, error) {
		tx.CommitAsync()
		return pg.One(ctx, tx, pg.Scalar[int], `
			INSERT INTO amends.run_marks AS m (work, alone, deaths, reported_try) VALUES ($1, false, 0, 0)
			ON CONFLICT (work) DO UPDATE
			SET update_time = excluded.update_time,
			    deaths = CASE WHEN m.update_time > excluded.update_time - interval '1 hour' THEN m.deaths + 1 ELSE 0 END
			RETURNING deaths`, part)
	})
}

// NoteStop records a clean stop, which clears the count of NoteStart.
func (g Guard) NoteStop(ctx context.Context, part string) { g.clear(ctx, Work{Name: part}) }
