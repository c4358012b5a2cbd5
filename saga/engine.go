package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/waiter"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// Config adjusts an Engine. The zero value suits sagas that send and receive no messages, and
// programs that only inspect sagas.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Outbox sends the sagas' messages and receives their verdicts. It must be on
	// the same database. Run it yourself, once the sagas are registered.
	Outbox *outbox.Outbox
	// Inbox, on that database too, gets a handler for each type of event that a
	// saga correlates. To share a type with a handler of your own, leave this nil
	// and call [Engine.Deliver].
	Inbox *inbox.Inbox

	// Concurrency limits how many instances this process advances at once, each in
	// a transaction of its own. The default is 16, or half of a bounded pool if
	// that is less. With several saga names, each leaves a quarter to the others.
	Concurrency int
	// Calls limits the calls that each definition makes at once in this process.
	// The default is 32.
	Calls int
	// Lease is how soon another process takes over a call whose process has died or
	// frozen. The default is 10s.
	Lease time.Duration
	// ShutdownTimeout is how long work in progress may go on after the context
	// of Run has ended. The default is 5s.
	ShutdownTimeout time.Duration

	// OnStuck, if set, is called after a saga has got stuck in this process.
	// Calls come one at a time and delay no saga. A crash can lose one.
	OnStuck func(context.Context, StuckSaga)
	// Middleware, if set, wraps each run of a local step, a call or a transition.
	Middleware message.Middleware
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// TracerProvider and MeterProvider get the spans and metrics that
	// docs/telemetry.md lists. Where one is nil, there are none.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Prepared allows prepared statements on a pool that Amends did not open. They
	// are faster, but unsafe behind a pooler in transaction mode, such as PgBouncer.
	Prepared bool
	// Unprepared stops the use of prepared statements on any pool.
	Unprepared bool
}

// A StuckSaga is an instance that waits for an operator, as [Config.OnStuck] gets it.
type StuckSaga struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	Name, Key string
	// Task is the step or transition at which it is stuck.
	Task  string
	Error string
}

// An Engine runs the sagas that are registered with it, and can inspect and repair
// any in its database. It is safe for concurrent use.
type Engine struct {
	config    Config
	db        *pg.DB
	log       *slog.Logger
	repeats   *logutil.Repeats
	database  *logutil.Outage
	telemetry *telemetry.Kit
	onStuck   *loop.Hook[StuckSaga]
	waiters   *waiter.Poller[sagasql.SagaKey, sagasql.SagaRow]
	// expected is woken when an instance is due, or will be once a caller commits.
	expected loop.Signal
	// committed is woken when a caller has committed a Start.
	committed loop.Signal

	mu          sync.RWMutex
	definitions []*registered // by name, and newest first
	sealed      bool          // Run has been called, so definitions no longer changes
	running     bool
	// listening and subscribed say which handlers the outbox and the inbox have.
	listening  bool
	subscribed []string
}

// registered is a definition that this process runs.
type registered struct {
	*core.Definition
	// slots is a semaphore that limits the calls in progress.
	slots     chan struct{}
	telemetry *telemetry.Saga
}

func (s *registered) version() sagasql.SagaVersion {
	return sagasql.SagaVersion{Name: s.Name, Version: s.Version}
}

// New returns an Engine on db, whose tables package schema has made. It does no I/O.
func New(db *sql.DB, config Config) *Engine {
	config.Concurrency = max(config.Concurrency, 0)
	config.Calls = cmp.Or(max(config.Calls, 0), 32)
	config.Lease = cmp.Or(max(config.Lease, 0), 10*time.Second)
	log := cmp.Or(config.Logger, slog.Default())
	e := &Engine{
		config: config, log: log,
		db:        pg.New(db, pg.Options{Prepared: config.Prepared, Unprepared: config.Unprepared}),
		repeats:   logutil.NewRepeats(log),
		database:  logutil.NewOutage(log, "PostgreSQL"),
		telemetry: telemetry.New(config.TracerProvider, config.MeterProvider),
		onStuck:   loop.NewHook("OnStuck", config.OnStuck, logutil.NewRepeats(log)),
		expected:  loop.NewSignal(),
		committed: loop.NewSignal(),
	}
	e.waiters = waiter.New(e.readStarted, ErrNotFound)
	return e
}

// Run advances instances and fires their timers until ctx ends. It ignores the names and
// versions that are not registered, and retries through outages. At the end it finishes the
// work in progress, within the ShutdownTimeout, and returns nil.
func (e *Engine) Run(ctx context.Context) error {
	if !e.setRunning(true) {
		return errors.New("the saga engine is already running")
	}
	defer e.setRunning(false)
	e.database.Reset()
	work, cancel := loop.Linger(ctx, e.config.ShutdownTimeout)
	defer cancel()
	stopHook := e.onStuck.Start(work)
	defer stopHook()
	newDispatcher(e).run(ctx, work)
	return nil
}

func (e *Engine) setRunning(running bool) (changed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	changed = e.running != running
	e.running = running
	e.sealed = true
	return changed
}

// Ready returns nil while Run can reach the database, and otherwise the cause.
func (e *Engine) Ready() error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if !e.running {
		return errors.New("the saga engine is not running")
	}
	return e.database.Err()
}
