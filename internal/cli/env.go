package cli

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/amends/amends/internal/cli/observe"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/release"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/sql/schema"
)

// How long the database may stay silent before a statement fails.
const (
	ioTimeout          = 10 * time.Second
	migrationIOTimeout = 10 * time.Minute
)

// Env is what a command works with. Nothing in it has connected yet.
type Env struct {
	Settings settings.Settings
	Log      *slog.Logger
	Stdout   io.Writer
	DB       *sql.DB
	// Redis is nil if AMENDS_REDIS_URL is not set.
	Redis *redispub.Transport
	// Peers are the databases of AMENDS_PEERS.
	Peers []Peer
	// RedisOptional lets a service run without AMENDS_REDIS_URL. A command sets it before Serve.
	RedisOptional bool

	program   Program
	telemetry observe.Telemetry
}

// A Peer is another service's database, under that service's name as a consumer.
type Peer struct {
	Name string
	DB   *sql.DB
}

func newEnv(p Program) (*Env, error) {
	s, err := settings.Load()
	if err != nil {
		return nil, err
	}
	e := &Env{
		Settings: s,
		Log:      observe.NewLogger(os.Stderr, slog.Level(s.LogLevel), s.LogFormat == settings.JSON),
		Stdout:   os.Stdout,
		program:  p,
	}
	if e.DB, err = e.openDB(ioTimeout); err != nil {
		return nil, err
	}
	for _, peer := range s.Peers {
		db, err := pg.Open(string(peer.URL), p.Name, ioTimeout)
		if err != nil {
			return nil, &settings.Error{Name: "AMENDS_PEERS", Err: fmt.Errorf("%s: %w", peer.Name, err)}
		}
		e.Peers = append(e.Peers, Peer{peer.Name, db})
	}
	if s.RedisURL != "" {
		if e.Redis, err = redispub.Open(string(s.RedisURL), redispub.Namespace(string(s.Namespace))); err != nil {
			return nil, &settings.Error{Name: "AMENDS_REDIS_URL", Err: err}
		}
	}
	return e, e.openTelemetry()
}

// openTelemetry only warns about OTEL_ settings that it cannot use. They are
// often set for a whole cluster, and are no reason to stop a service.
func (e *Env) openTelemetry() error {
	observe.LogErrorsTo(e.Log)
	collector, err := observe.Collector(os.Getenv)
	if err != nil {
		e.Log.Warn("no spans will be exported", "error", err)
	}
	e.telemetry, err = observe.Open(observe.Config{Service: e.program.Name, Version: release.Version(), Collector: collector, Log: e.Log})
	return err
}

func (e *Env) openDB(ioTimeout time.Duration) (*sql.DB, error) {
	var options []pg.Option
	if choice := e.Settings.PreparedStatements; choice.Made {
		options = append(options, pg.Prepare(choice.On))
	}
	db, err := pg.Open(string(e.Settings.DatabaseURL), e.program.Name, ioTimeout, options...)
	if err != nil {
		return nil, &settings.Error{Name: "AMENDS_DATABASE_URL", Err: err}
	}
	return db, nil
}

func (e *Env) close() {
	e.telemetry.Close()
	_ = e.DB.Close()
	for _, peer := range e.Peers {
		_ = peer.DB.Close()
	}
	if e.Redis != nil {
		_ = e.Redis.Close()
	}
}

// Transport returns the Redis transport, or an error if AMENDS_REDIS_URL is not set.
func (e *Env) Transport() (message.Transport, error) {
	if err := e.Settings.RequireRedis(); err != nil {
		return nil, err
	}
	return e.Redis, nil
}

// Connect reaches the database and, unless AMENDS_MIGRATE is false, migrates it.
// It fails on tables that this program cannot use.
func (e *Env) Connect(ctx context.Context) error {
	if err := e.DB.PingContext(ctx); err != nil {
		return fmt.Errorf("connecting to the database of AMENDS_DATABASE_URL: %w", err)
	}
	err := e.checkTables(ctx)
	if !bool(e.Settings.Migrate) || !errors.Is(err, schema.ErrTooOld) {
		return err
	}
	db, err := e.openDB(migrationIOTimeout)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := schema.Migrate(ctx, db); err != nil {
		return err
	}
	if e.program.Migrate == nil {
		return nil
	}
	return e.program.Migrate(ctx, db)
}

// checkTables returns [schema.ErrTooOld] only if nothing else is wrong, so that
// the engine's tables are not migrated while the program's own are too new.
func (e *Env) checkTables(ctx context.Context) error {
	err := schema.Check(ctx, e.DB)
	if e.program.Check == nil || err != nil && !errors.Is(err, schema.ErrTooOld) {
		return err
	}
	return cmp.Or(e.program.Check(ctx, e.DB), err)
}
