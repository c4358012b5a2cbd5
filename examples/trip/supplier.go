package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
)

// The tables have no unique keys, so that a double booking or charge would show in the books.
// The lock lets replicas start together.
const supplierTables = `
	SELECT pg_advisory_xact_lock(1);
	CREATE TABLE IF NOT EXISTS inventory (item text PRIMARY KEY, cents bigint NOT NULL, total bigint NOT NULL, free bigint NOT NULL);
	CREATE TABLE IF NOT EXISTS bookings (trip text NOT NULL, part text NOT NULL, item text NOT NULL, cancelled boolean NOT NULL DEFAULT false);
	CREATE INDEX IF NOT EXISTS bookings_trip ON bookings (trip);
	CREATE TABLE IF NOT EXISTS charges (trip text NOT NULL, cents bigint NOT NULL);
	INSERT INTO inventory VALUES
		('flight', 20000, 1e6, 1e6), ('seat', 1500, 1e6, 1e6), ('car', 6000, 1e6, 1e6),
		('hotel', 9000, 1e6, 1e6), ('slow hotel', 9000, 1e6, 1e6), ('full hotel', 9000, 0, 0)
	ON CONFLICT DO NOTHING`

func (s *service) setUpSupplier(ctx context.Context) error {
	if _, err := s.pool.Exec(ctx, supplierTables); err != nil {
		return err
	}
	in := s.client.Inbox
	return errors.Join(inbox.Handle(in, Book, book), inbox.Handle(in, Cancel, cancel), inbox.Handle(in, Charge, charge))
}

func book(ctx context.Context, tx message.Tx, m inbox.Message[Request]) (cents int64, err error) {
	if m.Payload.Item == "slow hotel" {
		time.Sleep(2 * time.Second)
	}
	err = amendspgx.Tx(tx).QueryRow(ctx, `
		WITH taken AS (UPDATE inventory SET free = free - 1 WHERE item = $3 AND free > 0 RETURNING item, cents),
		booked AS (INSERT INTO bookings (trip, part, item) SELECT $1, $2, item FROM taken)
		SELECT cents FROM taken`, m.Payload.Trip, m.Payload.Part, m.Payload.Item).Scan(&cents)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, inbox.Reject("nothing is free at " + m.Payload.Item)
	}
	return cents, err
}

func cancel(ctx context.Context, tx message.Tx, m inbox.Message[Request]) (message.None, error) {
	freed, err := amendspgx.Tx(tx).Exec(ctx, `
		WITH freed AS (UPDATE bookings SET cancelled = true WHERE trip = $1 AND part = $2 AND NOT cancelled RETURNING item)
		UPDATE inventory SET free = free + 1 FROM freed WHERE inventory.item = freed.item`, m.Payload.Trip, m.Payload.Part)
	if err == nil && freed.RowsAffected() == 0 {
		err = inbox.Reject("there is no such booking")
	}
	return nil, err
}

func charge(ctx context.Context, tx message.Tx, m inbox.Message[Bill]) (message.None, error) {
	if m.Payload.Card == "declined" {
		return nil, inbox.Reject("the card was declined")
	}
	_, err := amendspgx.Tx(tx).Exec(ctx, `INSERT INTO charges VALUES ($1, $2)`, m.Payload.Trip, m.Payload.Cents)
	return nil, err
}
