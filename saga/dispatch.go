package saga

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/saga/internal/core"
)

const (
	// The engine is not told of every commit, so it polls. The interval starts at
	// minPollInterval and doubles after each miss, up to maxPollInterval.
	minPollInterval = time.Millisecond
	maxPollInterval = 100 * time.Millisecond
	// maintenanceInterval is how often the engine records its heartbeat and looks for dead
	// commands.
	maintenanceInterval = time.Second
)

// A dispatcher is one run of an Engine. It starts workers, and owns their
// goroutines and those of their calls.
type dispatcher struct {
	engine  *Engine
	group   sync.WaitGroup
	started time.Time
	// accepting is the context of Run. Once it has ended, nothing new may start.
	accepting context.Context
	// workers is a semaphore that limits the number of workers.
	workers chan struct{}
	claimer *claimer
	floors  floorFinder
	// longestJob is the longest that a job may hold a transaction.
	longestJob time.Duration
	// source is the database's id, which idempotency keys are made from.
	source atomic.Pointer[uuid.UUID]

	mu      sync.Mutex
	records map[jobName]*jobRecord
}

type jobName struct {
	definition *registered
	task       string
}

// A jobRecord is what is known of the earlier runs of one step or transition.
type jobRecord struct {
	evidence attempt.Evidence
	// wasQuick means that the last run succeeded within quickStep, and hasRun that there was one.
	wasQuick, hasRun atomic.Bool
}

func newDispatcher(e *Engine) *dispatcher {
	workers := cmp.Or(e.config.Concurrency, attempt.DefaultConcurrency(e.db.Stats()))
	d := &dispatcher{
		engine: e, started: time.Now(), workers: make(chan struct{}, workers), claimer: newClaimer(e.definitions, workers),
		longestJob: attempt.DefaultTimeout, records: map[jobName]*jobRecord{},
	}
	for _, s := range e.definitions {
		for _, step := range s.Branches() {
			if step.Do.Kind == core.Local {
				d.longestJob = max(d.longestJob, step.Timeout)
			}
			if step.Undo.Kind == core.Local {
				d.longestJob = max(d.longestJob, step.UndoTimeout)
			}
		}
	}
	return d
}

// run polls with one worker, and adds another each time that the newest finds work.
func (d *dispatcher) run(ctx, work context.Context) {
	d.accepting = ctx
	defer d.group.Wait()
	d.group.Go(func() {
		pool := logutil.Pool{Log: d.engine.log, Stats: d.engine.db.Stats}
		for live := true; live; live = loop.Sleep(ctx, maintenanceInterval) {
			pool.Check()
			d.engine.database.Check(ctx, d.maintain)
		}
	})

	for interval := minPollInterval; ; {
		select {
		case d.workers <- struct{}{}:
		case <-ctx.Done():
			return
		}
		found := make(chan bool, 1)
		d.group.Go(func() { d.work(work, found) })
		if <-found {
			interval = minPollInterval
			continue
		}
		select {
		case <-d.engine.committed:
			interval = minPollInterval
		case <-d.engine.expected:
			interval = minPollInterval
			loop.Sleep(ctx, minPollInterval)
		case <-time.After(interval):
			interval = min(2*interval, maxPollInterval)
		case <-ctx.Done():
			return
		}
	}
}

func (d *dispatcher) stopping() bool { return d.accepting.Err() != nil }

func (d *dispatcher) maintain(ctx context.Context) error {
	versions := make([]sagasql.SagaVersion, len(d.engine.definitions))
	for i, s := range d.engine.definitions {
		versions[i] = s.version()
	}
	err := d.engine.db.InTx(ctx, func(tx *pg.Tx) error {
		floor, err := d.floors.advance(ctx, tx, versions)
		d.claimer.setLowestFloor(floor)
		if err != nil {
			return err
		}
		return sagasql.RecordHeartbeat(ctx, tx, versions)
	})
	if err == nil {
		err = d.engine.db.InTx(ctx, func(tx *pg.Tx) error {
			// A round locks an instance and then its command. This locks them in the opposite order, so it
			// limits its wait to avoid a deadlock.
			tx.LimitLockWait(attempt.SharedLockWait)
			return d.engine.revokeDeadCommands(ctx, tx)
		})
	}
	if err == nil || pg.Contended(err) {
		return d.engine.db.CheckDisk(ctx)
	}
	return err
}

func (d *dispatcher) loadSource(ctx context.Context, tx *pg.Tx) error {
	if d.source.Load() != nil {
		return nil
	}
	source, err := outboxsql.Source(ctx, tx)
	if err == nil {
		d.source.Store(&source)
	}
	return err
}

func (d *dispatcher) runner(m *move, job *core.Job) attempt.Runner {
	return attempt.Runner{
		DB: d.engine.db, Log: d.engine.log.With(append(m.logArgs(), "subject", job.Task.Name)...),
		Timeout: cmp.Or(job.Timeout, attempt.DefaultTimeout), Work: workName(m.row),
	}
}

func (d *dispatcher) record(definition *registered, task string) *jobRecord {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := jobName{definition, task}
	if d.records[name] == nil {
		d.records[name] = &jobRecord{}
	}
	return d.records[name]
}
