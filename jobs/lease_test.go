package jobs_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// otherRun renews a job's lease, as a run in another process would, until the test ends.
// It renews from a little in the future, so that a slow machine does not let it expire.
func otherRun(t *testing.T, db *sql.DB, job string) {
	harness.Exec(t, db, `INSERT INTO amends.job_leases VALUES ($1, gen_random_uuid(), now() + '4s')`, job)
	var renewing errgroup.Group
	renewing.Go(func() error {
		for t.Context().Err() == nil {
			time.Sleep(50 * time.Millisecond)
			if _, err := db.ExecContext(context.Background(), `UPDATE amends.job_leases SET renew_time = now() + '4s'`); err != nil {
				return err
			}
		}
		return nil
	})
	t.Cleanup(func() { harness.Must(t, renewing.Wait()) })
}

func TestARunEndsWhenAnotherIsAtWork(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"resend", "purge"} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			db, _ := harness.Database(t)
			addOldRows(t, db)
			otherRun(t, db, job)

			var log testenv.Log
			if job == "purge" {
				purge(t, db, jobs.Config{Logger: log.Logger()})
			} else {
				// With no transport, the outbox would fail if it were run.
				harness.Must(t, jobs.Drain(t.Context(), db, outbox.New(db, nil, outbox.Config{}), jobs.DrainConfig{Logger: log.Logger()}))
			}

			if !log.Has("another run", job) {
				t.Errorf("the log is %q", log.String())
			}
			expectRows(t, db, 3, 3)
			harness.Expect(t, db, 0, `SELECT count(*) FROM amends.jobs`)
			harness.Expect(t, db, 1, `SELECT count(*) FROM amends.job_leases`)
		})
	}
}

func TestAKilledRunDoesNotMakeTheNextOneSkipItsWork(t *testing.T) {
	t.Parallel()
	for name, renewed := range map[string]string{"a moment ago": "-4s", "before the clock was set back": "1 day"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, _ := harness.Database(t)
			addOldRows(t, db)
			harness.Exec(t, db, `INSERT INTO amends.job_leases VALUES ('purge', gen_random_uuid(), now() + $1::interval)`, renewed)

			purge(t, db, jobs.Config{})

			expectRows(t, db, 1, 1)
			harness.Expect(t, db, 0, `SELECT count(*) FROM amends.job_leases`)
		})
	}
}

func TestARunRenewsItsLeaseAndEndsOnceItIsTakenOver(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	blocker := harness.Begin(t, db)
	_, err := blocker.ExecContext(t.Context(), `LOCK amends.history`)
	harness.Must(t, err)
	var (
		log testenv.Log
		run errgroup.Group
	)
	run.Go(func() error {
		_, err := jobs.Purge(t.Context(), db, jobs.Config{Logger: log.Logger()})
		return err
	})
	harness.Await(t, db, 1, `SELECT count(*) FROM amends.job_leases`)
	var first time.Time
	harness.Must(t, db.QueryRowContext(t.Context(), `SELECT renew_time FROM amends.job_leases`).Scan(&first))
	harness.Await(t, db, 1, `SELECT count(*) FROM amends.job_leases WHERE renew_time > $1`, first)

	harness.Exec(t, db, `UPDATE amends.job_leases SET holder = gen_random_uuid(), renew_time = now() + '4s'`)

	harness.Must(t, run.Wait())
	if !log.Has("another run") {
		t.Errorf("the log is %q", log.String())
	}
	harness.Expect(t, db, 1, `SELECT count(*) FROM amends.job_leases`)
}
