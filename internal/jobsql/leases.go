package jobsql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A Lease is a row of amends.job_leases.
type Lease struct {
	Holder    uuid.UUID
	RenewTime time.Time
}

// TakeLease takes or renews a job's lease for holder, unless another holder has renewed
// it within the term. It returns the lease as it then is. A renewal from the far future
// counts as expired, so that a step of the clock blocks no job.
func TakeLease(ctx context.Context, tx *pg.Tx, job string, holder uuid.UUID, term time.Duration) (Lease, error) {
	// A lease that a failover loses only lets two runs overlap, which is safe.
	tx.CommitAsync()
	tx.SkipStandby()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.job_leases AS l (name, holder, renew_time) VALUES ($1, $2, clock_timestamp())
		ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, renew_time = clock_timestamp()
		WHERE l.holder = excluded.holder
		   OR l.renew_time NOT BETWEEN clock_timestamp() - $3::interval AND clock_timestamp() + $3::interval`,
		job, holder, pg.Interval(term))
	if err != nil {
		return Lease{}, err
	}
	// ON CONFLICT has locked the row even if it did not update it.
	return pg.One(ctx, tx, func(l *Lease) []any { return []any{&l.Holder, &l.RenewTime} },
		`SELECT holder, renew_time FROM amends.job_leases WHERE name = $1`, job)
}

// ReleaseLease deletes a job's lease if holder still has it.
func ReleaseLease(ctx context.Context, tx *pg.Tx, job string, holder uuid.UUID) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `DELETE FROM amends.job_leases WHERE name = $1 AND holder = $2`, job, holder)
	return err
}
