package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/schedule"
)

const (
	// jobGrace is how long a run may take, since a job is recorded when it ends.
	jobGrace = 5 * time.Minute
	// A job whose schedule is unknown is overdue if it has missed two daily runs. It
	// needs a person only once it has missed a weekly run too.
	jobOverdueAfter = 48 * time.Hour
	jobUrgentAfter  = 8 * 24 * time.Hour
)

// Jobs returns the latest run of the resend job and of the purge job.
func (c *Client) Jobs(ctx context.Context) ([]JobStatus, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]JobStatus, error) { return readJobs(ctx, tx, c.jobSchedules) })
}

func readJobs(ctx context.Context, tx *pg.Tx, schedules map[string]string) ([]JobStatus, error) {
	now, err := tx.Now(ctx)
	if err != nil {
		return nil, err
	}
	runs, err := pg.Collect(ctx, tx, func(j *JobStatus) []any { return []any{&j.Name, pg.Finite(&j.LastRun), pg.OrZero(&j.Error)} }, adminsql.ListJobs)
	jobs := []JobStatus{{Name: jobsql.ResendJob}, {Name: jobsql.PurgeJob}}
	for _, run := range runs {
		if i := slices.IndexFunc(jobs, func(j JobStatus) bool { return j.Name == run.Name }); i >= 0 {
			run.Overdue, run.urgent = lateness(run.LastRun, now, schedules[run.Name])
			jobs[i] = run
		}
	}
	return jobs, err
}

// lateness judges a job's last run. A job with a schedule is overdue after two ticks,
// because an interval counts from the start of a process, and not from a tick.
func lateness(last, now time.Time, expression string) (overdue, urgent bool) {
	ticks, err := schedule.ParseTicks(expression)
	if err != nil {
		return now.Sub(last) > jobOverdueAfter, now.Sub(last) > jobUrgentAfter
	}
	overdue = now.Sub(ticks.Next(ticks.Next(last))) > jobGrace
	return overdue, overdue
}

func (d *diagnosis) job(j JobStatus) {
	last := "has never run"
	if !j.LastRun.IsZero() {
		last = "last ran " + humanize.Span(d.now.Sub(j.LastRun)) + " ago"
	}
	if j.Overdue {
		last = "is overdue: it " + last
	}
	switch {
	case j.Error != "":
		d.find("job", true, "worker "+j.Name, "The %s job %s, and failed with %s. Fix the cause, and run it.", j.Name, last, quote(j.Error))
	case j.Name == jobsql.ResendJob && len(d.overdue) > 0:
		d.find("job", true, "worker run", "The resend job %s, and no outbox has sent the overdue messages for %s again. Start a worker, or the service that sent them.", last, strings.Join(d.overdue, " and "))
	case j.Name == jobsql.ResendJob && j.Overdue:
		d.find("job", false, "worker run", "The resend job %s. No message waits for it now. Keep a worker running, or have crontab resend.", last)
	case j.Name == jobsql.PurgeJob && (j.Overdue || j.LastRun.IsZero()):
		d.find("job", j.urgent, "worker purge", "The purge job %s, so the tables only grow. Keep a worker running, or have crontab purge.", last)
	}
}
