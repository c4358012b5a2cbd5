// Package inbox receives messages, and gives each exactly one verdict.
//
// A handler runs in the transaction that records its message in the inbox table.
// So however often a message arrives, at however many replicas, its writes are
// committed once, and every copy is answered with the same verdict.
package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/local"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// pingInterval is how often the database is checked, for Ready and the log.
const pingInterval = time.Second

// Config describes a consumer. Only its name is required.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Consumer is the name that senders declare. All replicas share it.
	Consumer string
	// SendChannel and ReplyChannel default to amends.NAME.send and
	// amends.NAME.success. These, Mode and Format must match the senders'.
	SendChannel  string
	ReplyChannel string
	Mode         message.Mode
	// Format message.Bare takes exactly one handler, whose type the frames get.
	Format message.Format

	// ShutdownTimeout is how long work in progress may go on after the context
	// of Run has ended. The default is 5s.
	ShutdownTimeout time.Duration

	// Middleware, if set, wraps each run of a handler. Messages then share a
	// transaction only if they have the same headers.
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

// An Inbox is one replica of a consumer.
type Inbox struct {
	config    Config
	db        *pg.DB
	transport message.Transport
	log       *slog.Logger
	repeats   *logutil.Repeats
	database  *logutil.Outage
	listening *logutil.Outage
	guard     *identity.Guard
	telemetry *telemetry.Kit

	mu       sync.Mutex
	handlers map[string]*handler // by type
	sealed   bool                // Run has been called, so handlers no longer changes
	running  bool
}

// New returns an Inbox on db, whose tables package schema has made. It does no
// I/O, and Run reports an invalid config.
func New(db *sql.DB, transport message.Transport, config Config) *Inbox {
	config.SendChannel = cmp.Or(config.SendChannel, wire.SendChannel(config.Consumer))
	config.ReplyChannel = cmp.Or(config.ReplyChannel, wire.ReplyChannel(config.Consumer))
	config.Mode = cmp.Or(config.Mode, message.PubSub)
	log := cmp.Or(config.Logger, slog.Default()).With("consumer", config.Consumer)
	engine := pg.New(db, pg.Options{Prepared: config.Prepared, Unprepared: config.Unprepared})
	return &Inbox{
		config: config, transport: transport, log: log,
		db:        engine,
		guard:     identity.NewGuard(engine, transport, log),
		repeats:   logutil.NewRepeats(log),
		database:  logutil.NewOutage(log, "PostgreSQL"),
		listening: logutil.NewOutage(log, "Redis"),
		telemetry: telemetry.New(config.TracerProvider, config.MeterProvider),
		handlers:  map[string]*handler{},
	}
}

// Run handles messages until ctx ends. It retries through outages of either server. At
// the end it starts nothing new, gives the handlers that are running the
// ShutdownTimeout to finish, and returns nil.
func (in *Inbox) Run(ctx context.Context) error {
	codec, err := in.begin()
	if err != nil {
		return fmt.Errorf("run the inbox of %.255q: %w", in.config.Consumer, err)
	}
	defer in.end()
	work, cancel := loop.Linger(ctx, in.config.ShutdownTimeout)
	defer cancel()

	r := newReceiver(ctx, in, codec)
	if own, ok := in.transport.(*local.Transport); ok {
		own.SetRoom(r.roomFor)
	}
	var group sync.WaitGroup
	group.Go(func() { r.oldest.run(ctx, work) })
	group.Go(func() {
		pool := logutil.Pool{Log: in.log, Stats: in.db.Stats}
		for live := true; live; live = loop.Sleep(ctx, pingInterval) {
			pool.Check()
			in.database.Check(ctx, in.db.Ping)
		}
	})
	for _, l := range r.allLanes() {
		group.Go(func() { l.run(work) })
		group.Go(func() { l.reportHolding(ctx) })
	}
	group.Go(func() { in.guard.Run(ctx) })
	if in.config.Format == message.Bare {
		stopped := r.detectCrashLoop(ctx)
		defer stopped()
	}
	r.gate.Listen(ctx, in.listening, r.receive, r.framesWanted)
	group.Wait()
	return nil
}

// Ready returns nil while Run can reach the database and listens for messages,
// and otherwise the cause. A copy of a database is not ready.
func (in *Inbox) Ready() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.running {
		return errors.New("the inbox is not running")
	}
	return in.guard.Explain(in.database.Err(), in.listening.Err())
}

func (in *Inbox) begin() (wire.Codec, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var onlyType string
	for onlyType = range in.handlers {
		break
	}
	codec, err := wire.For(in.config.Format, in.config.Consumer, onlyType)
	err = cmp.Or(err, wire.CheckName("consumer", in.config.Consumer), wire.CheckMode(in.config.Mode))
	switch {
	case err != nil:
		return nil, err
	case in.running:
		return nil, errors.New("it is already running")
	case in.config.SendChannel == in.config.ReplyChannel:
		return nil, errors.New("frames and replies need a channel each")
	case in.config.Format == message.Bare && len(in.handlers) != 1:
		return nil, fmt.Errorf("the bare format takes exactly one handler, and there are %d", len(in.handlers))
	}
	in.sealed, in.running = true, true
	in.database.Reset()
	in.listening.Reset()
	return codec, nil
}

func (in *Inbox) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running = false
}

// Types returns the message types that have a handler, sorted.
func (in *Inbox) Types() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Sorted(maps.Keys(in.handlers))
}
