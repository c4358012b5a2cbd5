// Package outbox sends messages from inside a business transaction, and hears
// their verdicts.
//
// A message that is committed with [Outbox.Send] stays in the database until
// its consumer has applied or rejected it, whatever happens to Redis or to any
// process. It then leaves in one transaction with the verdict's handler, so
// that handler's writes happen exactly once.
//
// Any number of processes can run an Outbox on one database, with no leader. At
// least one must also run the resend job of package jobs, which has lost frames
// sent again.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/report"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/message"
)

var (
	// ErrUndeclared is wrapped by a Send to a consumer that was never declared.
	ErrUndeclared = store.ErrUndeclared
	// ErrNotFound is wrapped where a message is unknown, or purged from the history.
	ErrNotFound = store.ErrNotFound
	// ErrDecided is wrapped by a Revoke that comes after the verdict.
	ErrDecided = store.ErrDecided
)

// Config adjusts an Outbox. The zero value suits most services.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// TracerProvider and MeterProvider get the spans and metrics that
	// docs/telemetry.md lists. Where one is nil, there are none.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// HandlerTimeout limits each run of a verdict handler. The default is 30s.
	HandlerTimeout time.Duration
	// Unprepared stops the use of prepared statements. Set it behind a pooler
	// in transaction mode, such as PgBouncer.
	Unprepared bool
}

// An Outbox is the sending side of one database. It is safe for concurrent use.
type Outbox struct {
	db        *store.DB
	transport message.Transport
	log       *slog.Logger
	repeats   *report.Repeats
	database  *report.Outage
	runner    attempt.Runner
	telemetry *telemetry.Kit

	declared  loop.Signal // a consumer was declared
	unsettled loop.Signal // a verdict may wait for a handler

	mu       sync.RWMutex
	handlers map[store.Hearer]verdictHandler
	sealed   bool             // Run has been called, so handlers no longer changes
	links    map[string]*link // by consumer; nil unless running
	routes   []store.Flow
	// hearsApplied means that some handler is for applied messages.
	hearsApplied bool
}

// New returns an Outbox on db, whose tables package schema has made. It does no I/O.
func New(db *sql.DB, transport message.Transport, config Config) *Outbox {
	log := cmp.Or(config.Logger, slog.Default())
	engine := store.New(db, store.Options{Unprepared: config.Unprepared})
	return &Outbox{
		db: engine, transport: transport, log: log,
		repeats:   report.NewRepeats(log),
		database:  report.NewOutage(log, "PostgreSQL"),
		runner:    attempt.Runner{DB: engine, Log: log, Timeout: cmp.Or(max(config.HandlerTimeout, 0), attempt.DefaultTimeout)},
		telemetry: telemetry.New(config.TracerProvider, config.MeterProvider),
		declared:  loop.NewSignal(), unsettled: loop.NewSignal(),
		handlers: map[store.Hearer]verdictHandler{},
	}
}

// A Consumer says how messages travel to one receiving service. A field that is
// left zero keeps its stored value, or for a new consumer its default.
type Consumer struct {
	Name string
	// Events are types of event to route to it, beside those already routed.
	Events []string

	// SendChannel and ReplyChannel default to amends.NAME.send and
	// amends.NAME.success. These, Mode and Format must match its inbox's.
	SendChannel  string
	ReplyChannel string
	Mode         message.Mode
	// Format cannot change while messages remain.
	Format message.Format
	// BareType is the one type that the bare format carries.
	BareType string

	// ResendAfter is the silence after which a message is overdue. The default is 5s.
	ResendAfter time.Duration
	// RetryAfter is the wait after a first failure. It doubles with each
	// further one, up to an hour. The default is 1s.
	RetryAfter time.Duration
	// MaxFailures is how many failures make a message dead. The default is 10.
	MaxFailures int
}

// Declare stores a consumer in the database, where every process that sends
// finds it. It changes only what c names, and never lifts a pause.
func (o *Outbox) Declare(ctx context.Context, c Consumer) error {
	err := o.db.InTx(ctx, func(tx *store.Tx) error {
		err := tx.Declare(ctx, store.Consumer{
			Name: c.Name,
			Path: store.Path{
				SendChannel: c.SendChannel, ReplyChannel: c.ReplyChannel, Mode: c.Mode, Format: c.Format, BareType: c.BareType,
			},
			ResendAfter: c.ResendAfter, RetryAfter: c.RetryAfter, MaxFailures: c.MaxFailures,
		})
		for _, event := range c.Events {
			if err == nil {
				err = tx.Route(ctx, event, c.Name)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("declare consumer %.255q: %w", c.Name, err)
	}
	o.declared.Wake()
	return nil
}

// Status is how far a message has come.
type Status struct {
	// Verdict is "" until the consumer has decided.
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	// Error is the latest failure, of the message or of its verdict's handler.
	Error string
	// Settled means that the verdict's handler, if one was needed, has committed.
	Settled bool
	Dead    bool
	Revoked bool
}

// Lookup returns the status of a message that was sent to a consumer.
func (o *Outbox) Lookup(ctx context.Context, consumer string, id uuid.UUID) (Status, error) {
	standing, err := store.Get(ctx, o.db, func(tx *store.Tx) (store.Standing, error) { return tx.Lookup(ctx, consumer, id) })
	if err != nil {
		return Status{}, fmt.Errorf("look up message %s: %w", id, err)
	}
	return Status(standing), nil
}

// trouble logs an error that the next round will try again after. An outage is
// left to the poll, which tells of it once.
func (o *Outbox) trouble(ctx context.Context, what string, err error) {
	if ctx.Err() == nil && !store.Transient(err) {
		o.repeats.Warn(what, "error", err)
	}
}
