package jobsql

import (
	"context"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// ResendJob is the resend job's name in amends.jobs.
const ResendJob = "resend"

// PurgeJob is the purge job's name in amends.jobs.
const PurgeJob = "purge"

// NoteRun records that a job has just run, with its error if it failed.
func NoteRun(ctx context.Context, tx *pg.Tx, job string, failure error) error {
	var text string
	if failure != nil {
		text = wire.Clean(failure.Error())
	}
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.jobs (name, run_time, error) VALUES ($1, statement_timestamp(), nullif($2, ''))
		ON CONFLICT (name) DO UPDATE SET run_time = excluded.run_time, error = excluded.error`, job, pg.FreeText(text))
	return err
}
