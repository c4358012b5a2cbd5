package amends

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/outbox"
)

// declareTimeout limits a declaration that a Send waits for. The senders'
// transactions may hold every connection of the pool.
const declareTimeout = 5 * time.Second

// Declare stores the config's Consumers in the database. After its first success it
// does nothing.
//
// Run, InTx, Send and Publish call it when they need to. Call it yourself before you
// send in another way, such as from SQL or through the Outbox field.
func (c *Client) Declare(ctx context.Context) error {
	if c.declared.Load() {
		return nil
	}
	for _, consumer := range c.config.Consumers {
		if err := c.Outbox.Declare(ctx, consumer); err != nil {
			return err
		}
	}
	c.declared.Store(true)
	return nil
}

// ensureConsumer lets a Send come before Run has declared its consumer.
func (c *Client) ensureConsumer(ctx context.Context, tx outbox.Tx, name string) error {
	if c.declared.Load() || !slices.ContainsFunc(c.config.Consumers, func(to outbox.Consumer) bool { return to.Name == name }) {
		return nil
	}
	return c.declareUnless(ctx, tx, `SELECT EXISTS (SELECT FROM amends.consumers WHERE name = $1)`, name)
}

// ensureRoutes lets a Publish come before Run has declared its routes. The event
// would otherwise go to nobody.
func (c *Client) ensureRoutes(ctx context.Context, tx outbox.Tx, eventType string) error {
	if c.declared.Load() {
		return nil
	}
	for _, consumer := range c.config.Consumers {
		if !slices.Contains(consumer.Events, eventType) {
			continue
		}
		err := c.declareUnless(ctx, tx, `
			SELECT EXISTS (SELECT FROM amends.routes WHERE type = $1 AND consumer = $2)
			    OR EXISTS (SELECT FROM amends.consumers WHERE name = $2 AND $1 = ANY (unrouted_types))`, eventType, consumer.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

// declareUnless declares the consumers unless the query is true in tx. So only a
// consumer's or a route's very first use needs a second connection.
func (c *Client) declareUnless(ctx context.Context, tx outbox.Tx, query string, args ...any) error {
	tx = pg.Unwrap(tx)
	var visible bool
	if err := tx.QueryRowContext(ctx, query, args...).Scan(&visible); err != nil || visible {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, declareTimeout)
	defer cancel()
	if err := c.Declare(limited); err != nil {
		return fmt.Errorf("declare the consumers on a second connection: %w", err)
	}
	if err := tx.QueryRowContext(ctx, query, args...).Scan(&visible); err != nil || visible {
		return err
	}
	return fmt.Errorf("%w in this transaction's snapshot: run the transaction again, or call Declare before it begins", outbox.ErrUndeclared)
}
