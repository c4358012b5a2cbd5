package cli

import (
	"cmp"
	"database/sql"
	"time"

	"github.com/amends/amends"
)

// Client returns a Client on the program's database. It fills config with the
// program's transport, log and telemetry, and with the settings for jobs and
// shutdown. A schedule that config already has, such as [amends.Off], stays.
func (e *Env) Client(config amends.Config) (*amends.Client, error) {
	s := e.Settings
	if e.Redis != nil {
		config.Transport = e.Redis
	}
	config.Resend = cmp.Or(config.Resend, string(s.ResendSchedule))
	config.Purge = cmp.Or(config.Purge, string(s.PurgeSchedule))
	if config.Resend != amends.Off || config.Purge != amends.Off { // The jobs store the retentions.
		config.InboxRetention, config.HistoryRetention = time.Duration(s.InboxRetention), time.Duration(s.HistoryRetention)
	}
	config.Logger, config.TracerProvider, config.MeterProvider = e.Log, e.telemetry.Traces, e.telemetry.Meters
	config.ShutdownTimeout = time.Duration(s.ShutdownTimeout)
	config.Isolation = sql.LevelReadCommitted // The programs' statements are written for it.
	return amends.New(e.DB, config)
}
