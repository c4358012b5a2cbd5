package faults

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
)

// idleConns is enough for a workload's callers. With the default of two, most of
// their transactions would start a new server process.
const idleConns = 16

// A postgresCluster is one service's servers. Its faults never overlap, as they
// have one target.
type postgresCluster struct {
	primary *servers.Postgres
	standby *servers.Postgres // nil in a run without failovers
	proxies []*proxy          // They lead to the primary.
}

// Database creates a database on a server of its own. Its URL leads through a
// proxy that gets cut; its pool fails only when the server does.
func (w *World) Database(ctx context.Context, name string) (stack.Database, error) {
	pg, err := w.stack.StartPostgres()
	if err != nil {
		return stack.Database{}, err
	}
	url, err := pg.CreateDatabase(ctx, name)
	if err != nil {
		return stack.Database{}, err
	}
	target := name + "'s PostgreSQL"
	c := &postgresCluster{primary: pg}
	w.faults = append(w.faults,
		fault{crashPostgres, target, func() error { return c.primary.Crash() }, func() error { return c.primary.Start() }},
		fault{freezeServer, target, func() error { return c.primary.Freeze() }, func() error { return c.primary.Thaw() }})
	programs, own, err := w.startProxies(target, pg.Addr(), verbatim)
	if err != nil {
		return stack.Database{}, err
	}
	c.proxies = []*proxy{programs, own}
	db, err := sql.Open("postgres", strings.Replace(url, pg.Addr(), own.addr(), 1))
	if err != nil {
		return stack.Database{}, err
	}
	w.stack.OnClose(db.Close)
	db.SetMaxIdleConns(idleConns)
	w.pools = append(w.pools, db)
	if w.failover {
		err = w.addStandby(ctx, target, c)
	}
	return stack.Database{DB: db, URL: strings.Replace(url, pg.Addr(), programs.addr(), 1)}, err
}

// closeIdleConns keeps the checks from meeting a connection that a crash has left dead.
func (w *World) closeIdleConns() {
	for _, db := range w.pools {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(idleConns)
	}
}

func (w *World) addStandby(ctx context.Context, target string, c *postgresCluster) error {
	standby, err := c.primary.StartStandby(ctx)
	if err != nil {
		return err
	}
	w.stack.OnClose(standby.Close)
	c.standby = standby
	w.failovers = append(w.failovers,
		fault{stopStandby, target, func() error { return c.standby.Crash() }, func() error { return c.standby.Start() }},
		fault{promoteStandby, target, func() error { return c.primary.Crash() }, func() error { return c.promote(ctx) }},
		fault{promoteAfterStop, target, func() error { return c.stopStandbyAndEndWaits(ctx) }, func() error { return c.promoteStopped(ctx) }})
	return c.synchronize(ctx)
}

// stopStandbyAndEndWaits ends the first sessions whose commits wait for the
// standby. Their rows become visible, though the standby lacks them.
func (c *postgresCluster) stopStandbyAndEndWaits(ctx context.Context) error {
	if err := c.standby.Crash(); err != nil {
		return err
	}
	loop.Sleep(ctx, time.Second)
	return c.exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
}

// promoteStopped crashes the primary before the standby returns, so the standby
// never gets what it has missed.
func (c *postgresCluster) promoteStopped(ctx context.Context) error {
	if err := c.primary.Crash(); err != nil {
		return err
	}
	if err := c.standby.Start(); err != nil {
		return err
	}
	return c.promote(ctx)
}

// promote replaces a crashed primary, which returns as the synchronous standby.
func (c *postgresCluster) promote(ctx context.Context) error {
	if err := c.standby.Promote(ctx); err != nil {
		return err
	}
	c.primary, c.standby = c.standby, c.primary
	for _, p := range c.proxies {
		p.redirect(c.primary.Addr())
	}
	if err := c.standby.Follow(ctx, c.primary); err != nil {
		return err
	}
	return c.synchronize(ctx)
}

// synchronize makes commits wait for the standby. It then commits once itself, so
// that the standby also has every commit that did not wait.
func (c *postgresCluster) synchronize(ctx context.Context) error {
	if err := c.primary.SetSynchronous(ctx, true); err != nil {
		return err
	}
	return c.exec(ctx, `SELECT pg_logical_emit_message(true, 'chaos', '')`)
}

func (c *postgresCluster) exec(ctx context.Context, statement string) error {
	db, err := sql.Open("postgres", c.primary.URL("postgres"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
