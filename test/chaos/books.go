package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
	"github.com/amends/amends/test/chaos/faults"
)

// books is all that the callers and the two databases have on record.
type books struct {
	orders []order // in the order of their commits, for each key
	stock  []tables.ProductStock
	// sent has the sender's rows, from its history and its outbox.
	sent     []sentRow
	received []receivedRow
	sales    []tables.ProductSell
}

type sentRow struct {
	ID       uuid.UUID
	Settled  bool
	Verdict  message.Verdict // or else the row's state
	Reason   string
	Revoked  bool
	Attempts int
	Product  string
	Amount   int64
	Customer int64
}

type receivedRow struct {
	ID      uuid.UUID
	Verdict message.Verdict
	Reason  string
	Time    time.Time
}

func (s *shop) readBooks(ctx context.Context) (b books, err error) {
	const columns = `coalesce(reason, '') AS reason, revoked, attempt AS attempts, payload ->> 'Product' AS product,
		(payload ->> 'Amount')::bigint AS amount, (payload ->> 'Customer')::bigint AS customer`
	var errs [4]error
	b.orders = s.orders
	b.stock, errs[0] = tables.ListProductStock(ctx, s.reserveDB)
	b.sales, errs[1] = tables.ListProductSell(ctx, s.sellDB)
	b.sent, errs[2] = list[sentRow](ctx, s.reserveDB.DB, `
		SELECT message_id AS id, true AS settled, verdict, `+columns+` FROM amends.history
		UNION ALL SELECT message_id, false, state, `+columns+` FROM amends.outbox`)
	b.received, errs[3] = list[receivedRow](ctx, s.sellDB.DB, `
		SELECT message_id AS id, coalesce(verdict, '') AS verdict, coalesce(reason, '') AS reason, create_time AS time FROM amends.inbox`)
	if err := errors.Join(errs[:]...); err != nil {
		return b, fmt.Errorf("read the books: %w", err)
	}
	return b, nil
}

func list[Row any](ctx context.Context, db *sql.DB, query string) (rows []Row, err error) {
	err = sqlx.NewDb(db, "postgres").SelectContext(ctx, &rows, query)
	return rows, err
}

func (b books) totals() []faults.Total {
	var sold, restocked, revoked, late, keyed, resent int
	for _, row := range b.sent {
		switch {
		case row.Verdict == message.Applied:
			sold++
			late += count(row.Revoked)
		case row.Verdict == message.Rejected && row.Settled:
			restocked++
			revoked += count(row.Revoked)
		}
		resent += count(row.Attempts > 1)
	}
	for _, o := range b.orders {
		keyed += count(o.key != "" && !o.inDoubt)
	}
	return []faults.Total{
		{Name: "messages checked", Count: len(b.sent)},
		{Name: "sold", Count: sold},
		{Name: "restocked", Count: restocked},
		{Name: "revoked in time", Count: revoked},
		{Name: "revoked too late", Count: late},
		{Name: "with a key", Count: keyed},
		{Name: "sent again", Count: resent},
	}
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
