package main

import (
	"context"
	"time"

	"github.com/google/uuid"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

// Together the bulk callers keep up to two windows of messages ready to be sent.
const (
	bulkCallers, bulkPause = 4, 10 * time.Millisecond
	bulkSize               = 1000
	// bulkDeadline is the longest deadline. Some pass before the message is sent, and
	// some while it is on its way.
	bulkDeadline = 3 * time.Second
)

// Restocks, lost frames and slow sales each cost far more than a plain order. So they
// keep about their usual number a second, and not their usual share.
const (
	bulkRarity    = 20
	bulkFrameOdds = 1000
	// bulkSlowPause is longer, as a slow sale makes the next batches small.
	bulkSlowPause = 8 * time.Second
)

// orderInBulk commits many orders through the library, and waits until they are on their way.
// Without the wait, most messages would be sent only after the faults have ended.
func (c *caller) orderInBulk(ctx context.Context) {
	// Without cancellation, a commit fails only with its server, and cannot take effect later.
	last, err := c.commitBulk(context.WithoutCancel(ctx))
	if err != nil {
		return
	}
	for loop.Sleep(ctx, 100*time.Millisecond) {
		var unsent bool
		err := c.shop.reserveDB.QueryRowContext(ctx, `
			SELECT EXISTS (SELECT FROM amends.outbox WHERE message_id = $1 AND attempt = 0)`, last).Scan(&unsent)
		if err == nil && !unsent {
			return
		}
	}
}

// commitBulk returns the id of its last order, unless it failed before the commit.
func (c *caller) commitBulk(ctx context.Context) (last uuid.UUID, err error) {
	tx, err := c.shop.reserveDB.BeginTx(ctx, nil)
	if err != nil {
		return uuid.Nil, err
	}
	defer tx.Rollback()
	orders := make([]order, bulkSize)
	messages := make([]outbox.Envelope, bulkSize)
	amounts := map[string]int64{}
	for i := range orders {
		o := c.rarerOrder(bulkRarity)
		orders[i] = o
		amounts[o.Product] += o.Amount
		messages[i] = outbox.Envelope{Consumer: shopapp.Consumer, Message: shopapp.ProductMessage.New(o.Order)}
		if o.revocable {
			messages[i].Options = []outbox.Option{outbox.Deadline(time.Now().Add(c.upTo(bulkDeadline)))}
		}
	}
	ids, err := c.shop.out.SendMany(ctx, tx, messages)
	if err != nil {
		return uuid.Nil, err
	}
	for i, id := range ids {
		orders[i].id = id
	}
	// The stock comes last, so that the shared product is locked for a short time.
	if err := tables.DeductStock(ctx, tx, amounts); err != nil {
		return uuid.Nil, err
	}
	c.commit(tx, orders)
	return ids[bulkSize-1], nil
}
