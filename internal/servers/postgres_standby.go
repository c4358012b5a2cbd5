package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/lib/pq"
)

// StartStandby starts a streaming standby of pg, with pg's options, and returns
// once it streams. Commits wait for it only after [Postgres.SetSynchronous].
func (pg *Postgres) StartStandby(ctx context.Context) (*Postgres, error) {
	standby, err := startPostgres(pg.options, func(standby *Postgres) error { return standby.copyFrom(ctx, pg) })
	if err != nil {
		return nil, err
	}
	if err := standby.WaitStreaming(ctx); err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

// Follow brings a former primary back on its own port, as a streaming standby of
// primary. It crashes the server if it runs, and replaces its data.
func (pg *Postgres) Follow(ctx context.Context, primary *Postgres) error {
	if pg.process.Running() {
		if err := pg.Crash(); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(pg.dir.Path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(pg.dir.Path, entry.Name())); err != nil {
			return err
		}
	}
	if err := pg.copyFrom(ctx, primary); err != nil {
		return err
	}
	if err := pg.Start(); err != nil {
		return err
	}
	return pg.WaitStreaming(ctx)
}

// copyFrom fills the empty data directory with a base backup of primary.
func (pg *Postgres) copyFrom(ctx context.Context, primary *Postgres) error {
	// A standby that was away finds the WAL that it missed.
	if err := primary.Set(ctx, "wal_keep_size", "1GB"); err != nil {
		return err
	}
	if err := pg.runTool("pg_basebackup", "--checkpoint=fast", "--no-manifest", "--dbname", primary.URL("postgres")); err != nil {
		return err
	}
	// This replaces what was set on the primary, so a promoted standby is not
	// fenced and waits for no standby of its own.
	settings := fmt.Sprintf("primary_conninfo = 'host=127.0.0.1 port=%d user=postgres'\n", primary.port)
	return errors.Join(
		os.WriteFile(filepath.Join(pg.dir.Path, "postgresql.auto.conf"), []byte(settings), 0o600),
		os.WriteFile(filepath.Join(pg.dir.Path, "standby.signal"), nil, 0o644))
}

// WaitStreaming waits until a standby receives WAL from its primary.
func (pg *Postgres) WaitStreaming(ctx context.Context) error {
	return pg.waitFor(ctx, `SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')`)
}

// SetSynchronous says whether each commit waits for a standby. After turning
// that on, it waits until a standby is synchronous.
func (pg *Postgres) SetSynchronous(ctx context.Context, on bool) error {
	if !on {
		return pg.Set(ctx, "synchronous_standby_names", "")
	}
	if err := pg.Set(ctx, "synchronous_standby_names", "*"); err != nil {
		return err
	}
	if err := pg.waitFor(ctx, `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')`); err != nil {
		return err
	}
	// Commits wait only once the checkpointer has read the setting.
	return pg.exec(ctx, `CHECKPOINT`)
}

// Promote makes a standby a primary, and returns once it takes writes.
func (pg *Postgres) Promote(ctx context.Context) error {
	if err := pg.exec(ctx, `SELECT pg_promote(wait => false)`); err != nil {
		return fmt.Errorf("promote %s: %w", pg.Addr(), err)
	}
	return pg.waitFor(ctx, `SELECT NOT pg_is_in_recovery()`)
}

// Set changes a setting as an operator does, with ALTER SYSTEM and a reload. It
// returns once new sessions have the value, which must be spelled as SHOW prints it.
func (pg *Postgres) Set(ctx context.Context, name, value string) error {
	if err := pg.exec(ctx, fmt.Sprintf(`ALTER SYSTEM SET %s = %s`, pq.QuoteIdentifier(name), pq.QuoteLiteral(value))); err != nil {
		return fmt.Errorf("set %s: %w", name, err)
	}
	if err := pg.exec(ctx, `SELECT pg_reload_conf()`); err != nil {
		return fmt.Errorf("set %s: %w", name, err)
	}
	return pg.waitFor(ctx, `SELECT current_setting($1) = $2`, name, value)
}

// waitFor repeats a query, each time in a new session, until it returns true.
func (pg *Postgres) waitFor(ctx context.Context, query string, args ...any) error {
	db, err := sql.Open("postgres", pg.URL("postgres"))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(0)
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		var done bool
		if err := db.QueryRowContext(ctx, query, args...).Scan(&done); err != nil {
			return fmt.Errorf("wait on %s for %s: %w\n%s", pg.Addr(), query, err, pg.process.latest().log.tail())
		}
		if done {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}
