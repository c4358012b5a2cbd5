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

// A parcel is an order with an id to deduplicate it by.
type parcel struct {
	ID uuid.UUID
	shopapp.Order
}

func wrap(o shopapp.Order) parcel { return parcel{uuid.Must(uuid.NewV7()), o} }

// A counter is the business SQL of every contestant but Amends, on pgx.
type counter struct {
	trial         *trial
	reserve, sell *pgxpool.Pool
}

func openCounter(t *trial) (counter, error) {
	reserve, errReserve := t.pgxPool(reserveDB, callers)
	sell, errSell := t.pgxPool(sellDB, callers)
	_, err := t.sell.Exec(t.ctx, `CREATE TABLE handled (message_id uuid PRIMARY KEY)`)
	return counter{t, reserve, sell}, errors.Join(errReserve, errSell, err)
}

// deduct runs an order's transaction, in which send writes the message.
func (c counter) deduct(ctx context.Context, o shopapp.Order, send func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, c.reserve, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, deductStock, o.Product, o.Amount); err != nil {
			return err
		}
		return send(tx)
	})
}

func (c counter) record(ctx context.Context, p parcel) error {
	_, err := c.sell.Exec(ctx, recordSaleOnce, [16]byte(p.ID), p.Product, p.Customer, p.Amount)
	return err
}
