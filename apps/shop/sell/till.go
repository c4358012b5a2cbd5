package sell

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
)

type (
	order   = inbox.Message[sale.Order]
	outcome = inbox.Outcome[message.None]
)

// Handle has in record its orders as sales.
func Handle(in *inbox.Inbox, log *slog.Logger) error {
	return inbox.HandleBatch(in, sale.Message, handler{log}.sell)
}

// A handler turns orders into sales.
type handler struct{ log *slog.Logger }

// sell records a batch of orders with one statement. When it turns some down,
// the inbox undoes its writes and calls it again with the rest.
func (t handler) sell(ctx context.Context, tx message.Tx, orders []order) ([]outcome, error) {
	if outcomes := unstorable(orders); outcomes != nil {
		return outcomes, nil
	}
	sales := make([]tables.ProductSell, 0, len(orders))
	for _, m := range orders {
		if o := m.Payload; o.Amount > 0 {
			sales = append(sales, tables.ProductSell{MessageID: m.ID, Product: o.Product, Customer: o.Customer, Amount: o.Amount})
		}
	}
	blocked, err := tables.RecordSales(ctx, tx, sales)
	if err != nil {
		return nil, err
	}
	if len(blocked) == 0 && len(sales) == len(orders) {
		for _, m := range orders {
			t.note(ctx, "selling", m)
		}
		return nil, nil
	}

	outcomes := make([]outcome, len(orders))
	for i, m := range orders {
		if reason := objection(m.Payload, blocked); reason != "" {
			t.note(ctx, "rejecting", m, "reason", reason)
			outcomes[i].Err = inbox.Reject(reason)
		}
	}
	return outcomes, nil
}

// objection is the reason to reject an order, or "".
func objection(o sale.Order, blocked []int64) string {
	switch {
	case o.Amount <= 0:
		return fmt.Sprintf("amount %d is not positive", o.Amount)
	case o.Customer != nil && slices.Contains(blocked, *o.Customer):
		return fmt.Sprintf("customer %d is blocked", *o.Customer)
	}
	return ""
}

// unstorable fails the orders that PostgreSQL would refuse the whole statement
// for, or returns nil. The inbox would find them too, by halving the batch, but
// at more cost and with a worse error.
func unstorable(orders []order) (outcomes []outcome) {
	for i, m := range orders {
		if strings.ContainsRune(m.Payload.Product, 0) {
			if outcomes == nil {
				outcomes = make([]outcome, len(orders))
			}
			outcomes[i].Err = errors.New("product holds a NUL character, which PostgreSQL cannot store")
		}
	}
	return outcomes
}

func (t handler) note(ctx context.Context, what string, m order, more ...any) {
	if t.log.Enabled(ctx, slog.LevelInfo) {
		ctx = m.Context(ctx)
		t.log.InfoContext(ctx, what, append(m.Payload.LogArgs(ctx, m.ID), more...)...)
	}
}
