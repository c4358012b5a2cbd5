package amends

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// A Client is one replica of a service. It is safe for concurrent use.
//
// Register handlers and sagas on its fields before [Client.Run], which runs all three.
type Client struct {
	Outbox *outbox.Outbox
	Inbox  *inbox.Inbox
	Sagas  *saga.Engine

	config Config
	db     *pg.DB
	pool   *pg.Pool
	jobs   *jobs.Scheduler // nil if both jobs are off

	declared atomic.Bool // config.Consumers are in the database
	running  atomic.Bool
	// writable is the latest result of checking the database, for Ready.
	writable *logutil.Outage
}

// New returns a Client on db, or the mistake in config. It does no I/O.
func New(db *sql.DB, config Config) (*Client, error) {
	if db == nil {
		return nil, errors.New("new client: the database is nil")
	}
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("new client: %w", err)
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Consumers = slices.Clone(config.Consumers)
	if config.Transport == nil {
		config.useLocalTransport()
	}
	c := &Client{
		config: config,
		db:     pg.New(db, pg.Options{Unprepared: true}),
		pool:   pg.NewPool(db),
		// The outbox already logs each outage.
		writable: logutil.NewOutage(slog.New(slog.DiscardHandler), "PostgreSQL"),
	}
	c.pool.Isolation, c.pool.Prepare = config.Isolation, !config.Unprepared
	c.Outbox = outbox.New(db, config.Transport, outbox.Config{
		OnFailure: config.OnFailure, Middleware: config.Middleware,
		Logger: config.Logger, TracerProvider: config.TracerProvider, MeterProvider: config.MeterProvider,
		ShutdownTimeout: config.ShutdownTimeout, Prepared: config.Prepared, Unprepared: config.Unprepared,
	})
	c.Inbox = inbox.New(db, config.Transport, inbox.Config{
		Consumer: config.Name, SendChannel: config.SendChannel, ReplyChannel: config.ReplyChannel,
		Mode: config.Mode, Format: config.Format, Middleware: config.Middleware,
		Logger: config.Logger, TracerProvider: config.TracerProvider, MeterProvider: config.MeterProvider,
		ShutdownTimeout: config.ShutdownTimeout, Prepared: config.Prepared, Unprepared: config.Unprepared,
	})
	sagas := saga.Config{
		Concurrency: config.SagaConcurrency, Calls: config.SagaCalls, Lease: config.SagaLease,
		Outbox: c.Outbox, OnStuck: config.OnStuck, Middleware: config.Middleware,
		Logger: config.Logger, TracerProvider: config.TracerProvider, MeterProvider: config.MeterProvider,
		ShutdownTimeout: config.ShutdownTimeout, Prepared: config.Prepared, Unprepared: config.Unprepared,
	}
	if config.Name != "" && !config.ManualSagaEvents {
		sagas.Inbox = c.Inbox
	}
	c.Sagas = saga.New(db, sagas)

	if config.Resend == Off && config.Purge == Off {
		if config.InboxRetention != 0 || config.HistoryRetention != 0 {
			return nil, errors.New("new client: with both jobs off it stores no retention; set it where the purge runs")
		}
		return c, nil
	}
	var err error
	c.jobs, err = jobs.New(db, jobs.Config{
		Resend: jobSchedule(config.Resend, "1s"), Purge: jobSchedule(config.Purge, "10m"),
		InboxRetention: config.InboxRetention, HistoryRetention: config.HistoryRetention,
		Logger: config.Logger, Prepared: config.Prepared, Unprepared: config.Unprepared,
	})
	if err != nil {
		return nil, fmt.Errorf("new client: %w", err)
	}
	return c, nil
}

// InTx runs work in a transaction, and commits it unless work fails or panics. It is
// a convenience: [Client.Send] works in any transaction.
//
// It writes only to a primary and never cancels a COMMIT. Once it returns nil, the
// synchronous standbys have all that work wrote or read. After an error that wraps
// [ErrInDoubt] the outcome is unknown. After any other, nothing was committed.
func (c *Client) InTx(ctx context.Context, work func(tx *sqlx.Tx) error) error {
	return c.InTxWith(ctx, "", work)
}

// InTxWith is [Client.InTx] for a transaction with its own settings. settings is SQL:
// SET LOCAL commands, separated by semicolons. They cost no extra round trip.
func (c *Client) InTxWith(ctx context.Context, settings string, work func(tx *sqlx.Tx) error) error {
	if err := c.Declare(ctx); err != nil {
		return err
	}
	return c.pool.InTx(ctx, settings, work)
}

// Send writes a command for a consumer in tx, and returns its id. The message goes
// out by itself once tx commits, and never if tx rolls back. See [outbox.Outbox.Send].
func (c *Client) Send(ctx context.Context, tx outbox.Tx, consumer string, m message.Message, options ...outbox.Option) (uuid.UUID, error) {
	if err := c.ensureConsumer(ctx, tx, consumer); err != nil {
		return uuid.Nil, fmt.Errorf("send %.255q: %w", m.Type, err)
	}
	return c.Outbox.Send(ctx, tx, consumer, m, options...)
}

// Publish writes an event in tx, for each consumer that its type is routed to.
// See [outbox.Outbox.Publish].
func (c *Client) Publish(ctx context.Context, tx outbox.Tx, m message.Message, options ...outbox.Option) (uuid.UUID, error) {
	if err := c.ensureRoutes(ctx, tx, m.Type); err != nil {
		return uuid.Nil, fmt.Errorf("publish %.255q: %w", m.Type, err)
	}
	return c.Outbox.Publish(ctx, tx, m, options...)
}

// Revoke asks, in tx, that a message be rejected unless its consumer has already
// decided it. The verdict may still be applied. See [outbox.Outbox.Revoke].
func (c *Client) Revoke(ctx context.Context, tx outbox.Tx, id uuid.UUID) error {
	return c.Outbox.Revoke(ctx, tx, id)
}
