package adminsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
)

// Two kinds of VacuumHold. The third is a standby that has no slot.
const (
	HoldPrepared = "prepared"
	HoldSlot     = "slot"
)

// A VacuumHold is something other than a session that keeps vacuum from reclaiming dead rows.
type VacuumHold struct {
	Kind     string `db:"kind"`
	Name     string `db:"name"`
	Database string `db:"database"`
	// Elsewhere means that Database is not the one that was asked.
	Elsewhere bool `db:"elsewhere"`
	// CatalogsOnly means that it holds back only the vacuum of the system catalogs, as a logical slot does.
	CatalogsOnly bool `db:"catalogs_only"`
	// Age is a lower bound.
	Age time.Duration `db:"age"`
}

// VacuumHolds returns a few that have lasted for longer than age.
//
// PostgreSQL keeps no time for the xmin of a slot or a standby. So it is compared with
// the xmin of the last message that settled before then: one that is no newer than that
// has not advanced since. Where nothing has settled, the outbox has no dead rows to reclaim.
func VacuumHolds(ctx context.Context, tx *pg.Tx, age time.Duration) ([]VacuumHold, error) {
	return pg.SelectAll[VacuumHold](ctx, tx, `
		SELECT 'prepared' AS kind, gid AS name, database::text, database <> current_database() AS elsewhere, false AS catalogs_only,
		       (extract(epoch FROM statement_timestamp() - prepared) * 1e9)::bigint AS age
		FROM pg_prepared_xacts WHERE prepared < statement_timestamp() - $1::interval
		UNION ALL
		SELECT kind, name, database, database NOT IN ('', current_database()), catalogs_only,
		       least(extract(epoch FROM statement_timestamp() - settle_time) * 1e9, 9e18)::bigint
		FROM (SELECT 'slot' AS kind, slot_name::text AS name, coalesce(database::text, '') AS database, xmin IS NULL AS catalogs_only,
		             greatest(age(xmin), age(catalog_xmin)) AS xmin_age
		      FROM pg_replication_slots
		      UNION ALL SELECT 'standby', application_name, '', false, age(backend_xmin) FROM pg_stat_replication) holder,
		     (SELECT settle_time, age(xmin) AS xmin_age FROM amends.history
		      WHERE settle_time < statement_timestamp() - $1::interval AND isfinite(settle_time) ORDER BY settle_time DESC LIMIT 1) settled
		WHERE settled.xmin_age BETWEEN 0 AND holder.xmin_age
		ORDER BY age DESC, name LIMIT 5`, pg.Interval(age))
}
