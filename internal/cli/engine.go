package cli

import (
	"cmp"
	"database/sql"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// Outbox returns an Outbox with the program's database, log and telemetry.
func (e *Env) Outbox(t message.Transport) *outbox.Outbox {
	return outbox.New(e.DB, t, outbox.Config{
		Logger: e.Log, TracerProvider: e.telemetry.Traces, MeterProvider: e.telemetry.Meters,
		ShutdownTimeout: time.Duration(e.Settings.ShutdownTimeout),
	})
}

// Inbox returns an Inbox with the program's database, log and telemetry.
func (e *Env) Inbox(t message.Transport, config inbox.Config) *inbox.Inbox {
	config.Logger, config.TracerProvider, config.MeterProvider = e.Log, e.telemetry.Traces, e.telemetry.Meters
	config.ShutdownTimeout = time.Duration(e.Settings.ShutdownTimeout)
	return inbox.New(e.DB, t, config)
}

// Sagas returns an Engine with the program's database, log and telemetry.
func (e *Env) Sagas(config saga.Config) *saga.Engine {
	config.Logger, config.TracerProvider, config.MeterProvider = e.Log, e.telemetry.Traces, e.telemetry.Meters
	config.ShutdownTimeout = time.Duration(e.Settings.ShutdownTimeout)
	return saga.New(e.DB, config)
}

// Jobs returns the settings of the scheduled jobs.
func (e *Env) Jobs() jobs.Config {
	s := e.Settings
	return jobs.Config{
		Resend: string(s.ResendSchedule), Purge: string(s.PurgeSchedule), Logger: e.Log,
		InboxRetention: time.Duration(s.InboxRetention), HistoryRetention: time.Duration(s.HistoryRetention),
	}
}

// Client returns a Client on the program's database. It fills config with the
// program's transport, log and telemetry, and with the settings for jobs and
// shutdown. A schedule that config already has, such as [amends.Off], stays.
func (e *Env) Client(config amends.Config) (*amends.Client, error) {
	s := e.Settings
	if e.redis != nil {
		config.Transport = e.redis
	}
	config.Resend = cmp.Or(config.Resend, string(s.ResendSchedule))
	config.Purge = cmp.Or(config.Purge, string(s.PurgeSchedule))
	config.InboxRetention, config.HistoryRetention = time.Duration(s.InboxRetention), time.Duration(s.HistoryRetention)
	config.Logger, config.TracerProvider, config.MeterProvider = e.Log, e.telemetry.Traces, e.telemetry.Meters
	config.ShutdownTimeout = time.Duration(s.ShutdownTimeout)
	config.Isolation = sql.LevelReadCommitted // The programs' statements are written for it.
	return amends.New(e.DB, config)
}
