package amends

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/sql/schema"
)

// pingInterval is how often Run checks that the database is writable.
const pingInterval = time.Second

// Run relays, receives, advances sagas, fires schedules, resends and purges until ctx ends.
// It then starts nothing new, gives the work in progress the ShutdownTimeout, and returns nil.
//
// It waits out outages of either server, at start too. It fails at start on a mistake
// that no wait would fix: tables that are not migrated, handlers on the Inbox of a
// service with no Name, or a saga step that names an undeclared consumer.
func (c *Client) Run(ctx context.Context) error {
	for _, to := range c.config.Consumers {
		if c.config.Mode == message.Local && to.Name != c.config.Name {
			return fmt.Errorf("run the client: it needs a Config.Transport to send to %q", to.Name)
		}
	}
	types := c.Inbox.Types()
	if c.config.Name == "" && len(types) > 0 {
		return fmt.Errorf("run the client: it has handlers for %q, but no Config.Name to receive them under", types)
	}
	if !c.running.CompareAndSwap(false, true) {
		return errors.New("the client is already running")
	}
	defer c.running.Store(false)
	defer c.writable.Reset()

	err := c.startWhenUp(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// The parts share one database, so they log its outage once.
	parts := logutil.ShareOutages(ctx)
	group.Go(func() error { return c.Outbox.Run(parts) })
	if c.config.Name != "" {
		group.Go(func() error { return c.Inbox.Run(parts) })
	}
	if len(c.Sagas.Consumers()) > 0 {
		group.Go(func() error { return c.Sagas.Run(parts) })
	}
	if c.jobs != nil {
		group.Go(func() error { return c.jobs.Run(ctx) })
	}
	if c.config.Resend == Off { // Otherwise the jobs send the ticks.
		group.Go(func() error {
			recurring.NewRunner(c.db, c.config.Logger).Run(ctx)
			return nil
		})
	}
	for {
		c.writable.Check(ctx, c.db.Ping)
		if !loop.Sleep(ctx, pingInterval) {
			return group.Wait()
		}
	}
}

// startWhenUp repeats start for as long as the database is away and ctx lasts.
func (c *Client) startWhenUp(ctx context.Context) error {
	for warned := false; ; warned = true {
		err := c.start(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case !IsOutage(err):
			return fmt.Errorf("run the client: %w", err)
		case !warned:
			c.config.Logger.Warn("waiting for the database", "error", err)
		}
		c.writable.Set(err)
		loop.Sleep(ctx, loop.Pause)
	}
}

// start checks the tables, declares the consumers, and checks the sagas against them.
func (c *Client) start(ctx context.Context) error {
	err := schema.Check(ctx, c.db.SQL.DB)
	if errors.Is(err, schema.ErrTooOld) {
		return fmt.Errorf("%w; call amends.Migrate first", err)
	}
	if err != nil {
		return err
	}
	if err := c.Declare(ctx); err != nil {
		return err
	}
	declared, err := pg.Get(ctx, c.db, func(tx *pg.Tx) ([]outboxsql.Consumer, error) { return outboxsql.Consumers(ctx, tx) })
	if err != nil {
		return err
	}
	for sagaName, consumers := range c.Sagas.Consumers() {
		for _, name := range consumers {
			if !slices.ContainsFunc(declared, func(d outboxsql.Consumer) bool { return d.Name == name }) {
				return fmt.Errorf("saga %q has a step for %q: %w; add it to Config.Consumers", sagaName, name, outboxsql.ErrUndeclared)
			}
		}
	}
	return c.storeOwnMode(ctx, declared)
}

// storeOwnMode moves a service's messages to itself onto Redis or off it, if the
// stored mode is not the one that this replica was started with.
func (c *Client) storeOwnMode(ctx context.Context, declared []outboxsql.Consumer) error {
	mode := cmp.Or(c.config.Mode, message.PubSub)
	for _, d := range declared {
		if d.Name == c.config.Name && (d.Mode == message.Local) != (mode == message.Local) {
			return c.Outbox.Declare(ctx, outbox.Consumer{Name: d.Name, Mode: mode})
		}
	}
	return nil
}

// Ready returns nil while the service can accept work, and otherwise why not. It does
// no I/O. Answer your readiness check with it.
//
// The Client is ready while it runs and its database is writable, even with Redis
// away: messages then wait in the outbox. A copy of a running database is not ready,
// and a restored one is not for the ten seconds that it takes to tell the two apart.
func (c *Client) Ready() error {
	if !c.running.Load() {
		return errors.New("the client is not running")
	}
	if err := c.Outbox.Ready(); errors.Is(err, identity.ErrCopy) || errors.Is(err, identity.ErrListening) {
		return err
	}
	return c.writable.Err()
}

// Delivering returns nil while messages can move, and otherwise why not. That takes
// Redis as well as the database. It does no I/O. Raise an alert on it.
func (c *Client) Delivering() error {
	if err := c.Ready(); err != nil {
		return err
	}
	if c.config.Name != "" {
		if err := c.Inbox.Ready(); err != nil {
			return err
		}
	}
	return c.Outbox.Ready()
}
