package amends

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/local"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// Off is the schedule of a job that this Client must not run.
const Off = "off"

// Config describes a service. No field is required.
type Config struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Name is this service's name as a consumer. All replicas share it. Leave it
	// empty if the service receives nothing.
	Name string
	// Transport carries the messages. Package redispub provides one. With none, the
	// service needs no Redis, and can send only to itself, under its Name.
	Transport message.Transport
	// Consumers are the services that this one sends to. The Client declares them
	// in the database.
	Consumers []outbox.Consumer

	// SendChannel, ReplyChannel, Mode and Format say how this service receives. They
	// must match what its senders declare, and have the same defaults.
	SendChannel  string
	ReplyChannel string
	Mode         message.Mode
	Format       message.Format

	// ManualSagaEvents keeps the Inbox from receiving the events that sagas correlate.
	// Pass them to [saga.Engine.Deliver] yourself, such as from your own handler.
	ManualSagaEvents bool
	// SagaConcurrency, SagaCalls and SagaLease are the Concurrency, Calls and Lease of
	// [saga.Config], with the same defaults.
	SagaConcurrency int
	SagaCalls       int
	SagaLease       time.Duration

	// Resend schedules the job that sends overdue messages again, and Purge the job
	// that deletes what is past its retention. A schedule is a duration, a cron
	// expression or [Off]. The defaults are "1s" and "10m".
	Resend string
	Purge  string
	// InboxRetention is how long a consumer remembers a verdict, and HistoryRetention
	// how long settled messages are kept. They are stored in the database. Zero keeps
	// the stored value, which is a week in a new database.
	InboxRetention   time.Duration
	HistoryRetention time.Duration

	// OnFailure, if set, is called after this process has recorded a failure of a
	// message that it sends, including the last, which makes the message dead.
	// Calls come one at a time and delay no message. A crash can lose one.
	OnFailure func(context.Context, outbox.Failure)
	// OnStuck, if set, is called after a saga has got stuck in this process.
	// Calls come one at a time and delay no saga. A crash can lose one.
	OnStuck func(context.Context, saga.StuckSaga)

	// Isolation is the level of [Client.InTx]. The default is the database's own.
	Isolation sql.IsolationLevel
	// ShutdownTimeout is how long work in progress may go on after the context of
	// Run has ended. The default is 5s.
	ShutdownTimeout time.Duration

	// Middleware, if set, wraps each run of a handler, a verdict handler or a saga step.
	Middleware message.Middleware
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// TracerProvider and MeterProvider get the spans and metrics. Where one is nil,
	// there are none.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Prepared allows prepared statements on a pool that is not from [OpenPostgres].
	// They are faster, but unsafe behind a pooler in transaction mode, such as PgBouncer.
	Prepared bool
	// Unprepared stops the use of prepared statements on any pool.
	Unprepared bool
}

// check returns the first mistake in the names and channels.
func (c Config) check() error {
	if err := cmp.Or(wire.CheckOptionalName("name", c.Name), wire.CheckMode(c.Mode)); err != nil {
		return err
	}
	if c.Mode == message.Local && c.Transport != nil {
		return errors.New("the mode local is for a service with no Transport")
	}
	for _, consumer := range c.Consumers {
		if err := wire.CheckName("consumer", consumer.Name); err != nil {
			return err
		}
		if consumer.Name != c.Name {
			continue
		}
		if differs(consumer.SendChannel, c.SendChannel, wire.SendChannel(c.Name)) ||
			differs(consumer.ReplyChannel, c.ReplyChannel, wire.ReplyChannel(c.Name)) ||
			differs(consumer.Mode, c.Mode, message.PubSub) ||
			differs(consumer.Format, c.Format, message.CloudEvents) {
			return fmt.Errorf("%q sends to itself, so its entry in Consumers needs the channels, Mode and Format that it receives with", c.Name)
		}
	}
	return nil
}

// useLocalTransport has a service send to itself. Its declaration leaves the stored mode
// to Run, so that a short command with no Redis cannot change it under running replicas.
func (c *Config) useLocalTransport() {
	c.Transport = local.New(c.Name)
	c.Mode = message.Local
	own := slices.IndexFunc(c.Consumers, func(to outbox.Consumer) bool { return to.Name == c.Name })
	switch {
	case own >= 0:
		c.Consumers[own].Mode = ""
	case c.Name != "":
		c.Consumers = append(c.Consumers, outbox.Consumer{Name: c.Name, SendChannel: c.SendChannel, ReplyChannel: c.ReplyChannel})
	}
}

func differs[T comparable](a, b, fallback T) bool { return cmp.Or(a, fallback) != cmp.Or(b, fallback) }

// jobSchedule returns a job's schedule as package jobs takes it, where empty means off.
func jobSchedule(given, fallback string) string {
	if given == Off {
		return ""
	}
	return cmp.Or(given, fallback)
}
