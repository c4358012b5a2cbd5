// Package sale is all that reserve and sell know of each other: one message
// type, and the names that it travels under.
package sale

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// Where orders go, and where their replies come back.
const (
	Consumer     = "sell"
	SendChannel  = "channel.Send"
	ReplyChannel = "channel.Success"
)

// Message asks sell to record an order whose stock is already reserved.
var Message = message.Define[Order, message.None]("ProductMessage")

// An Order is an amount of one product, for a customer if one is known.
type Order struct {
	Product  string
	Amount   int64
	Customer *int64 `json:",omitempty"`
}

// LogArgs describes the order with message id for a log line, alike in both
// apps, so that one search follows it through.
func (o Order) LogArgs(ctx context.Context, id uuid.UUID) []any {
	return []any{"id", id, "correlation_id", message.CorrelationID(ctx), "product", o.Product, "amount", o.Amount}
}
