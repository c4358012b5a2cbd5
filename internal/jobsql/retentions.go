package jobsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
)

// The names of the rows of amends.retentions.
const (
	HistoryRetention = "history"
	InboxRetention   = "inbox"
)

// Retentions returns the stored retentions by name. Where one is missing,
// nothing may be deleted.
func Retentions(ctx context.Context, tx *pg.Tx) (map[string]time.Duration, error) {
	type row struct {
		name      string
		retention time.Duration
	}
	rows, err := pg.Collect(ctx, tx, func(r *row) []any { return []any{&r.name, &r.retention} },
		`SELECT name, least(extract(epoch FROM retention) * 1e9, 9e18)::bigint FROM amends.retentions ORDER BY name`)
	retentions := map[string]time.Duration{}
	for _, r := range rows {
		retentions[r.name] = r.retention
	}
	return retentions, err
}

// StoreRetention replaces a retention.
func StoreRetention(ctx context.Context, tx *pg.Tx, name string, retention time.Duration) error {
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.retentions (name, retention) VALUES ($1, $2::interval)
		ON CONFLICT (name) DO UPDATE SET retention = excluded.retention, update_time = DEFAULT`, name, pg.Interval(retention))
	return err
}
