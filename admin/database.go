package admin

import (
	"context"
	"errors"

	"github.com/amends/amends/internal/pg"
)

// A writeProblem is a reason why this database cannot take writes.
type writeProblem struct {
	cause         error
	advice, query string
}

var writeProblems = []writeProblem{
	{pg.ErrStandby, "Point AMENDS_DATABASE_URL at the primary, or promote this server.", "SELECT pg_is_in_recovery()"},
	{pg.ErrFenced, "Point AMENDS_DATABASE_URL at the new primary, or turn that setting off.", "SHOW default_transaction_read_only"},
	{pg.ErrStandbyAway, "Bring the standby back, or change synchronous_standby_names.", "TABLE pg_stat_replication"},
	{pg.ErrDiskFull, "Give it more room.", "SELECT pg_size_pretty(pg_database_size(current_database()))"},
}

// followsFromWriteProblem has the findings that appear because nothing can be
// recorded here. They would blame a process that is not at fault.
var followsFromWriteProblem = map[string]bool{
	"unsubscribed": true, "silent": true, "behind": true, "relay": true, "unsettled": true, "unserved": true, "job": true,
}

// findWriteProblem returns nil if the database takes writes.
func findWriteProblem(ctx context.Context, db *pg.DB) (*writeProblem, error) {
	err := db.ProbeWrites(ctx)
	for _, problem := range writeProblems {
		if errors.Is(err, problem.cause) {
			return &problem, nil
		}
	}
	return nil, err
}

func (d *diagnosis) database() {
	if p := d.writeProblem; p != nil {
		d.find("database", true, `psql "$AMENDS_DATABASE_URL" -c '`+p.query+`'`,
			"This database cannot take writes: %v. Its messages wait meanwhile. %s", p.cause, p.advice)
	}
}
