package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/servers"
	reservesql "github.com/amends/amends/sql/reserve"
	sellsql "github.com/amends/amends/sql/sell"
)

const (
	// callers is how many place orders at once.
	callers = 32

	reserveDB, sellDB = "reserve", "sell"
)

// logger leaves out the line for each order, which the peers do not write.
var logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// A trial is one run of one benchmark, on new databases with the demo's tables.
type trial struct {
	*serverSet
	size int
	// retention, if set, has a contestant delete its records when they are this old.
	retention  time.Duration
	bin        string // the directory of the binaries
	profile    string
	statements int

	// ctx ends with the trial, or when one of its tasks fails.
	ctx      context.Context
	tasks    *errgroup.Group
	cleanups []func()
	// reserve and sell are the benchmark's own connections.
	reserve, sell *pgxpool.Pool

	// programs are the contestant's own processes. It adds them when it is opened.
	programs []*servers.Process

	result run
	notes  strings.Builder
}

// execute runs a benchmark, and leaves the servers as it found them.
func (t *trial) execute(ctx context.Context, b benchmark) error {
	ctx, stop := context.WithCancel(ctx)
	t.tasks, t.ctx = errgroup.WithContext(ctx)
	t.result = run{Size: t.size, Figures: map[metric]float64{}}
	if b.workload.retention != nil {
		t.retention = b.workload.retention(t.size)
	}
	err := t.createDatabases(t.statements > 0 || slices.Contains(b.workload.compared, pages))
	if err == nil {
		err = b.run(t.ctx, t)
	}
	stop()
	err = errors.Join(err, t.tasks.Wait())
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}

	ctx = context.WithoutCancel(ctx)
	client := t.redisClient()
	defer client.Close()
	return errors.Join(err, t.postgres.DropDatabase(ctx, reserveDB), t.postgres.DropDatabase(ctx, sellDB), client.FlushAll(ctx).Err())
}

func (t *trial) createDatabases(trackStatements bool) (err error) {
	for name, migrate := range map[string]func(context.Context, *sql.DB) error{reserveDB: reservesql.Migrate, sellDB: sellsql.Migrate} {
		if _, err := t.postgres.CreateDatabase(t.ctx, name); err != nil {
			return err
		}
		db, err := t.sqlPool(name, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(amends.Migrate(t.ctx, db), migrate(t.ctx, db)); err != nil {
			return err
		}
		if trackStatements {
			_, err = db.ExecContext(t.ctx, fmt.Sprintf(`
				CREATE EXTENSION pg_stat_statements;
				ALTER DATABASE %[1]s SET compute_query_id = on;
				ALTER DATABASE %[1]s SET pg_stat_statements.track = top;
				ALTER DATABASE %[1]s SET pg_stat_statements.track_planning = on`, name))
		}
		if err := errors.Join(err, db.Close()); err != nil {
			return err
		}
	}
	if t.reserve, err = t.observerPool(reserveDB); err == nil {
		t.sell, err = t.observerPool(sellDB)
	}
	return err
}

// spawn runs a task until the trial ends.
func (t *trial) spawn(task func(context.Context) error) {
	t.tasks.Go(func() error {
		if err := task(t.ctx); t.ctx.Err() == nil {
			return err
		}
		return nil
	})
}

// startAndAwait runs a task until the trial ends, and waits until it is ready.
func (t *trial) startAndAwait(task func(context.Context) error, ready func() error) error {
	t.spawn(task)
	ctx, cancel := context.WithTimeout(t.ctx, stallTimeout)
	defer cancel()
	for {
		if err := ready(); err == nil || !loop.Sleep(ctx, time.Millisecond) {
			return err
		}
	}
}

// atEnd has cleanup run once the tasks have returned.
func (t *trial) atEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

// measure runs the timed part of a trial. work returns the moment at which the
// last operation was committed, which ends the time. CPU and memory are counted
// until it returns, so they include bookkeeping that trails behind.
func (t *trial) measure(work func() (time.Time, error)) error {
	finish, err := t.instrument()
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	var peak float64
	stop := every(100*time.Millisecond, func() { peak = max(peak, t.residentMB()) })
	before, errBefore := readUsage()
	start := time.Now()
	end, err := work()
	after, errAfter := readUsage()
	stop()
	if err := errors.Join(err, errBefore, errAfter, finish()); err != nil {
		return err
	}

	used, f := after.since(before), t.result.Figures
	each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(t.size) }
	f[rate], f[memory] = float64(t.size)/end.Sub(start).Seconds(), peak
	f[cpu], f[goCPU], f[postgresCPU], f[redisCPU] = each(used.total()), each(used.program), each(used.postgres), each(used.redis)
	return nil
}

// instrument gives every run the same start, and begins the profiles that were
// asked for.
func (t *trial) instrument() (finish func() error, err error) {
	prelude := `CHECKPOINT`
	if t.statements > 0 {
		prelude += `; SELECT pg_stat_statements_reset()`
	}
	if _, err := t.reserve.Exec(t.ctx, prelude); err != nil {
		return nil, err
	}
	if t.profile != "" {
		if err := os.MkdirAll(filepath.Dir(t.profile), 0o777); err != nil {
			return nil, err
		}
		file, err := os.Create(t.profile)
		if err != nil {
			return nil, err
		}
		t.atEnd(func() { _ = file.Close() })
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
	}
	return func() error {
		if pprof.StopCPUProfile(); t.statements == 0 {
			return nil
		}
		table, err := topStatements(t.ctx, t.reserve, t.statements, t.size)
		t.notes.WriteString(table)
		return err
	}, nil
}
