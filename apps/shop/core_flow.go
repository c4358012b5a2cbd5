// Package shop is two services, each with its own database. reserve takes orders
// and keeps the stock, and sell records the sales. Every order ends as exactly one
// sale, or its stock is put back. Stock never goes negative.
//
// This file holds the whole flow of an order:
//
//  1. reserve deducts the stock and writes the message, in one transaction (placeOrders).
//  2. The outbox publishes the message to Redis once that transaction has committed.
//     The resend job in package jobs sends it again for as long as it has no reply.
//  3. sell records the sale or rejects the order, exactly once (recordSales), and replies.
//  4. The outbox deletes the message. If the order was rejected, the same transaction
//     puts the stock back (restock).
//
// reserve.go and sell.go connect these functions to the library. order_batcher.go
// lets orders that arrive together share the transaction of step 1.
package shop

import (
	"context"
	"log/slog"
	"strings"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

// sell's name as a consumer, and the Redis channels for orders and for their replies.
const (
	Consumer     = "sell"
	SendChannel  = "channel.Send"
	ReplyChannel = "channel.Success"
)

// ProductMessage asks sell to record an order whose stock is already deducted.
var ProductMessage = message.Define[Order, message.None]("ProductMessage")

// An Order is an amount of one product, for a customer if one is known.
type Order struct {
	Product  string
	Amount   int64
	Customer *int64 `json:",omitempty"`
}

// placeOrders deducts the stock and writes the message for each order, and sets each
// request's answer. Both writes are in tx, so they commit together or not at all.
func placeOrders(ctx context.Context, tx tables.Tx, out *outbox.Outbox, requests []*request, waitForLock bool) error {
	stock, err := tables.LockStock(ctx, tx, productsOf(requests), waitForLock)
	if err != nil {
		return err
	}
	// A request that repeats an idempotency key gets the first answer again. Keys are
	// locked after products, so a transaction that holds a key waits for no product.
	keys, err := lockKeys(ctx, tx, postponeLocked(requests, stock))
	if err != nil {
		return err
	}

	var accepted []*request
	var messages []outbox.Envelope
	deducted := map[string]int64{}
	for _, r := range keys.newRequests {
		inStock, known := stock[r.order.Product]
		switch {
		case !known:
			r.answer = answer{outcome: unknownProduct}
		case inStock-deducted[r.order.Product] < r.order.Amount:
			r.answer = answer{outcome: tooLittleStock}
		default:
			deducted[r.order.Product] += r.order.Amount
			accepted = append(accepted, r)
			messages = append(messages, outbox.Envelope{
				Consumer: Consumer,
				Message:  ProductMessage.New(r.order),
				Options:  []outbox.Option{r.origin, outbox.Deadline(r.deadline)},
			})
		}
	}

	if err := tables.DeductStock(ctx, tx, deducted); err != nil { // UPDATE product_stock
		return err
	}
	ids, err := out.SendMany(ctx, tx, messages) // INSERT INTO product_message
	if err != nil {
		return err
	}
	for i, r := range accepted {
		r.answer = answer{outcome: placed, id: ids[i]}
	}
	return keys.saveAnswers(ctx, tx)
}

// recordSales is sell's handler. The inbox has already written the messages' ids to
// product_message_apply in tx, so no order is sold twice. If some orders are rejected,
// the inbox undoes the handler's writes and calls it again with the other orders.
func recordSales(ctx context.Context, tx message.Tx, log *slog.Logger, orders []orderMessage) ([]saleOutcome, error) {
	if failures := failUnstorable(orders); failures != nil {
		return failures, nil
	}
	var sales []tables.ProductSell
	for _, m := range orders {
		if o := m.Payload; o.Amount > 0 {
			sales = append(sales, tables.ProductSell{MessageID: m.ID, Product: o.Product, Customer: o.Customer, Amount: o.Amount})
		}
	}
	blocked, err := tables.RecordSales(ctx, tx, sales) // INSERT INTO product_sell
	if err != nil {
		return nil, err
	}
	if len(blocked) == 0 && len(sales) == len(orders) {
		for _, m := range orders {
			logSale(ctx, log, "selling", m)
		}
		return nil, nil // Every order is applied.
	}

	outcomes := make([]saleOutcome, len(orders))
	for i, m := range orders {
		if reason := rejectionReason(m.Payload, blocked); reason != "" {
			logSale(ctx, log, "rejecting", m, "reason", reason)
			outcomes[i].Err = inbox.Reject(reason)
		}
	}
	return outcomes, nil
}

// restock is reserve's compensation for a rejected order. tx also deletes the order's
// message, so the stock is put back exactly once.
func restock(ctx context.Context, tx message.Tx, log *slog.Logger, m outbox.Rejected[Order]) error {
	order := m.Payload
	if order.Amount <= 0 || order.Product == "" || strings.ContainsRune(order.Product, 0) {
		return nil // Only a row inserted by hand looks like this, and it took no stock.
	}
	if err := tables.Restock(ctx, tx, order.Product, order.Amount); err != nil {
		return err
	}
	log.InfoContext(ctx, "restocking", append(order.logArgs(ctx, m.ID), "reason", m.Reason)...)
	return nil
}
