// Package outbox sends messages from inside a business transaction, and receives
// their verdicts.
//
// A message that is committed with [Outbox.Send] stays in the database until
// its consumer has applied or rejected it, whatever happens to Redis or to any
// process. It then leaves in one transaction with the verdict's handler, so
// that handler's writes happen exactly once.
//
// Any number of processes can run an Outbox on one database, with no leader. The
// resend job of package jobs resends lost frames. Where none runs, an Outbox
// does that itself, two seconds later.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/waiter"
	"github.com/amends/amends/message"
)

var (
	// ErrUndeclared is wrapped by a Send to a consumer that was never declared.
	ErrUndeclared = outboxsql.ErrUndeclared
	// ErrNotFound is wrapped where a message is unknown, or purged from the history.
	ErrNotFound = outboxsql.ErrNotFound
	// ErrDecided is wrapped by a Revoke that comes after the verdict.
	ErrDecided = outboxsql.ErrDecided
)

// Config adjusts an Outbox. The zero value suits most services.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// OnFailure, if set, is called after this process has recorded a failure of a
	// message that it sends, including the last, which makes the message dead.
	// Calls come one at a time and delay no message. A crash can lose one.
	OnFailure func(context.Context, Failure)
	// Middleware, if set, wraps each run of a verdict handler.
	Middleware message.Middleware
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// TracerProvider and MeterProvider get the spans and metrics that
	// docs/telemetry.md lists. Where one is nil, there are none.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// HandlerTimeout limits each run of a verdict handler that has no [Timeout]
	// of its own. The default is 30s.
	HandlerTimeout time.Duration
	// ShutdownTimeout is how long work in progress may go on after the context
	// of Run has ended. The default is 5s.
	ShutdownTimeout time.Duration
	// Prepared allows prepared statements on a pool that Amends did not open. They
	// are faster, but unsafe behind a pooler in transaction mode, such as PgBouncer.
	Prepared bool
	// Unprepared stops the use of prepared statements on any pool.
	Unprepared bool
}

// An Outbox is the sending side of one database. It is safe for concurrent use.
type Outbox struct {
	db         *pg.DB
	transport  message.Transport
	log        *slog.Logger
	repeats    *logutil.Repeats
	database   *logutil.Outage
	guard      *identity.Guard
	telemetry  *telemetry.Kit
	onFailure  *loop.Hook[Failure]
	waiters    *waiter.Poller[messageKey, outboxsql.MessageStatus]
	middleware message.Middleware

	handlerTimeout  time.Duration
	shutdownTimeout time.Duration

	pollNow   loop.Signal
	unsettled loop.Signal // a verdict may wait for a handler
	// pollFloor is a time before which every row is committed, and relist means that
	// a scan has found verdicts that may lie before it.
	pollFloor atomic.Pointer[time.Time]
	relist    atomic.Bool
	// pollExpected means that a poll is planned for a row that is about to commit.
	pollExpected atomic.Bool
	// isSender means that it has a handler, has declared a consumer or has sent, unlike a worker.
	isSender atomic.Bool

	mu       sync.RWMutex
	handlers map[outboxsql.HandlerKey]*handler
	sealed   bool             // Run has been called, so handlers no longer changes
	links    map[string]*link // by consumer; replaced and never changed; nil unless running
	// handlesApplied means that some handler is for applied messages.
	handlesApplied bool
}

// New returns an Outbox on db, whose tables package schema has made. It does no I/O.
func New(db *sql.DB, transport message.Transport, config Config) *Outbox {
	log := cmp.Or(config.Logger, slog.Default())
	engine := pg.New(db, pg.Options{Prepared: config.Prepared, Unprepared: config.Unprepared})
	o := &Outbox{
		db: engine, transport: transport, log: log,
		repeats:   logutil.NewRepeats(log),
		database:  logutil.NewOutage(log, "PostgreSQL"),
		onFailure: loop.NewHook("OnFailure", config.OnFailure, logutil.NewRepeats(log)),
		guard:     identity.NewGuard(engine, transport, log),
		telemetry: telemetry.New(config.TracerProvider, config.MeterProvider),
		pollNow:   loop.NewSignal(), unsettled: loop.NewSignal(),
		handlerTimeout:  cmp.Or(max(config.HandlerTimeout, 0), attempt.DefaultTimeout),
		shutdownTimeout: config.ShutdownTimeout,
		middleware:      config.Middleware,
		handlers:        map[outboxsql.HandlerKey]*handler{},
	}
	o.waiters = waiter.New(o.readStatuses, ErrNotFound)
	return o
}

// warn logs an error that will be retried. It skips an outage, which the poll logs once.
func (o *Outbox) warn(ctx context.Context, what string, err error) {
	if ctx.Err() == nil && !pg.Transient(err) {
		o.repeats.Warn(what, "error", err)
	}
}
