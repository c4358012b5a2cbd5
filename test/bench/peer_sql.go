package main

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	shopapp "github.com/amends/amends/apps/shop"
)

const (
	// recordSale is the business statement of a consumer that takes one order at a time.
	recordSale = `
		INSERT INTO product_sell (message_id, product, customer, amount)
		SELECT $1::uuid, $2::text, $3::bigint, $4::bigint
		WHERE NOT EXISTS (SELECT FROM blocked_customer WHERE customer = $3)`
	// recordSaleOnce deduplicates in the same statement, and so needs no BEGIN or COMMIT.
	recordSaleOnce = `
		WITH first AS (INSERT INTO handled VALUES ($1) ON CONFLICT DO NOTHING RETURNING true)` +
		recordSale + ` AND EXISTS (SELECT FROM first)`
)

// An orderMessage is an order with an id to deduplicate it by.
type orderMessage struct {
	ID uuid.UUID
	shopapp.Order
}

func newOrderMessage(o shopapp.Order) orderMessage { return orderMessage{uuid.Must(uuid.NewV7()), o} }

// A peerSQL is the business SQL of every contestant but Amends, on pgx.
type peerSQL struct {
	trial         *trial
	reserve, sell *pgxpool.Pool
	// transactional has the consumer run BEGIN, deduplicate, the sale and COMMIT.
	transactional bool
}

func openPeerSQL(t *trial) (peerSQL, error) {
	reserve, errReserve := t.pgxPool(reserveDB, callers)
	sell, errSell := t.pgxPool(sellDB, callers)
	_, err := t.sell.Exec(t.ctx, `CREATE TABLE handled (message_id uuid PRIMARY KEY)`)
	return peerSQL{trial: t, reserve: reserve, sell: sell}, errors.Join(errReserve, errSell, err)
}

// deduct runs an order's transaction, in which send writes the message.
func (c peerSQL) deduct(ctx context.Context, o shopapp.Order, send func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, c.reserve, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, deductStock, o.Product, o.Amount); err != nil {
			return err
		}
		return send(tx)
	})
}

func (c peerSQL) record(ctx context.Context, p orderMessage) error {
	id := [16]byte(p.ID)
	if !c.transactional {
		_, err := c.sell.Exec(ctx, recordSaleOnce, id, p.Product, p.Customer, p.Amount)
		return err
	}
	return pgx.BeginFunc(ctx, c.sell, func(tx pgx.Tx) error {
		inserted, err := tx.Exec(ctx, `INSERT INTO handled VALUES ($1) ON CONFLICT DO NOTHING`, id)
		if err == nil && inserted.RowsAffected() > 0 {
			_, err = tx.Exec(ctx, recordSale, id, p.Product, p.Customer, p.Amount)
		}
		return err
	})
}
