// Package jobs runs the engine's scheduled work: resending the messages that are
// still unanswered, and purging what is old.
//
// The worker runs it, and so can any service. Every job is safe to run from many
// processes at once, so there is no leader to elect.
package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/internal/schedule"
	"github.com/amends/amends/sql/schema"
)

// stopTimeout is how long Run waits for a job after ending its context.
const stopTimeout = 5 * time.Second

// Config says which jobs to run, and when. A schedule is a duration such as "1s",
// or a cron expression, in UTC unless it starts with TZ=. An empty one turns its
// job off.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Resend schedules the job that makes overdue messages due again. Any Outbox that is running
	// on the database then sends them. "1s" suits most services. A Scheduler with this job
	// also sends the ticks of recurring messages, each when it is due.
	Resend string
	// Purge schedules the job that deletes what is past its retention. Run it on
	// consumers' databases as well as senders'. "10m" suits most services.
	Purge string

	// Retentions are stored in the database, for every process that purges it.
	// One that is set here replaces the stored value at start, and zero leaves it.
	// A new database has a week for each. One that an earlier release made has
	// none, and nothing is deleted until one is stored.

	// InboxRetention is how long after a message was sent its consumer remembers
	// the verdict, at least.
	InboxRetention time.Duration
	// HistoryRetention is how long settled messages, unrouted events, operators'
	// actions and finished sagas' histories are kept.
	HistoryRetention time.Duration

	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// Prepared allows prepared statements on a pool that Amends did not open. They
	// are faster, but unsafe behind a pooler in transaction mode, such as PgBouncer.
	Prepared bool
	// Unprepared stops the use of prepared statements on any pool.
	Unprepared bool
}

// A Scheduler runs jobs on one database.
type Scheduler struct {
	db      *pg.DB
	repeats *logutil.Repeats
	jobs    []job
	config  Config

	mu               sync.Mutex
	retentionsStored bool
}

type job struct {
	name     string
	schedule schedule.Schedule
	run      func(context.Context) error
}

// New returns a Scheduler, or an error if config is invalid. It must schedule at least
// one job. It does no I/O.
func New(db *sql.DB, config Config) (*Scheduler, error) {
	s := &Scheduler{
		db:      pg.New(db, pg.Options{Prepared: config.Prepared, Unprepared: config.Unprepared}),
		config:  config,
		repeats: logutil.NewRepeats(cmp.Or(config.Logger, slog.Default())),
	}
	err := cmp.Or(
		config.checkRetention(),
		s.add(jobsql.ResendJob, config.Resend, (&resendJob{db: s.db}).run),
		s.add(jobsql.PurgeJob, config.Purge, func(ctx context.Context) error {
			if err := s.storeRetentionsOnce(ctx); err != nil {
				return err
			}
			_, err := purge(ctx, s.db)
			return err
		}),
	)
	if err != nil {
		return nil, err
	}
	if len(s.jobs) == 0 {
		return nil, errors.New("no job is scheduled: set Resend, Purge or both")
	}
	return s, nil
}

func (s *Scheduler) add(name, text string, run func(context.Context) error) error {
	if text == "" {
		return nil
	}
	when, err := schedule.Parse(text)
	if err != nil {
		return fmt.Errorf("schedule the %s job: %w", name, err)
	}
	s.jobs = append(s.jobs, job{name, when, run})
	return nil
}

// Run runs the jobs until ctx ends. One that fails is logged, and runs again at
// its next time.
func (s *Scheduler) Run(ctx context.Context) error {
	cron, err := gocron.NewScheduler(gocron.WithLocation(time.UTC), gocron.WithStopTimeout(stopTimeout))
	if err != nil {
		return fmt.Errorf("start the scheduler: %w", err)
	}
	for _, j := range s.jobs {
		options := append(j.schedule.Options(),
			gocron.WithName(j.name),
			gocron.WithSingletonMode(gocron.LimitModeReschedule),
			gocron.WithEventListeners(gocron.AfterJobRunsWithPanic(func(_ uuid.UUID, name string, cause any) {
				s.repeats.Warn("a job panicked", "job", name, "cause", cause)
			})))
		if _, err := cron.NewJob(j.schedule.Definition(), gocron.NewTask(func() { s.runJob(ctx, j) }), options...); err != nil {
			return errors.Join(fmt.Errorf("schedule the %s job: %w", j.name, err), cron.Shutdown())
		}
	}
	cron.Start()
	s.storeRetentionsAtStart(ctx)
	if s.config.Resend != "" {
		recurring.NewRunner(s.db, s.config.Logger).Run(ctx)
	}
	<-ctx.Done()
	if err := cron.Shutdown(); err != nil {
		return fmt.Errorf("stop the scheduler: %w", err)
	}
	return nil
}

func (s *Scheduler) runJob(ctx context.Context, j job) {
	// An outage is not logged here, because the service's outbox or inbox logs it. A schema that
	// is too new is logged, because waiting will not fix it.
	err := record(ctx, s.db, j.name, j.run(ctx))
	if err != nil && ctx.Err() == nil && (!pg.Transient(err) || errors.Is(err, schema.ErrTooNew)) {
		s.repeats.Warn("a job failed", "job", j.name, "error", err)
	}
}

// record stores a job's run in the database. It returns the job's failure, or else the error
// of storing it.
func record(ctx context.Context, db *pg.DB, name string, failure error) error {
	return cmp.Or(failure, db.InTx(ctx, func(tx *pg.Tx) error { return jobsql.NoteRun(ctx, tx, name, failure) }))
}
