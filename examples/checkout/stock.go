package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
)

const stockTables = `
	CREATE TABLE IF NOT EXISTS stock (product text PRIMARY KEY, quantity bigint NOT NULL, cents bigint NOT NULL);
	CREATE TABLE IF NOT EXISTS reservations (
		id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		order_id text NOT NULL,
		product  text NOT NULL,
		quantity bigint NOT NULL,
		released boolean NOT NULL DEFAULT false);
	INSERT INTO stock VALUES ('teapot', 100, 1200) ON CONFLICT DO NOTHING`

var errOutOfStock = inbox.Reject("out of stock")

func reserve(ctx context.Context, tx message.Tx, o Order) (r Reservation, err error) {
	err = tx.QueryRowContext(ctx, `
		WITH taken AS (UPDATE stock SET quantity = quantity - $3 WHERE product = $2 AND quantity >= $3 RETURNING cents)
		INSERT INTO reservations (order_id, product, quantity) SELECT $1, $2, $3 FROM taken
		RETURNING id, quantity * (SELECT cents FROM taken)`, o.ID, o.Product, o.Quantity).Scan(&r.ID, &r.Cents)
	if errors.Is(err, sql.ErrNoRows) {
		return r, errOutOfStock
	}
	return r, err
}

func release(ctx context.Context, tx message.Tx, r Reservation) error {
	_, err := tx.ExecContext(ctx, `
		WITH freed AS (UPDATE reservations SET released = true WHERE id = $1 AND NOT released RETURNING product, quantity)
		UPDATE stock SET quantity = stock.quantity + freed.quantity FROM freed WHERE stock.product = freed.product`, r.ID)
	return err
}

func handleReserve(ctx context.Context, tx message.Tx, m inbox.Message[Order]) (Reservation, error) {
	return reserve(ctx, tx, m.Payload)
}

func handleRelease(ctx context.Context, tx message.Tx, m inbox.Message[Reservation]) (message.None, error) {
	return nil, release(ctx, tx, m.Payload)
}

func setUpStock(ctx context.Context, s *service) error {
	if err := s.connect(ctx, stockTables); err != nil {
		return err
	}
	if s.Style == "choreographed" {
		return choreographedStock(s)
	}
	return errors.Join(inbox.Handle(s.client.Inbox, Reserve, handleReserve), inbox.Handle(s.client.Inbox, Release, handleRelease))
}
