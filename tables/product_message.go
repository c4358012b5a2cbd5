package tables

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// ProductMessage is an order that has not settled yet. Product, Amount and
// Customer are nil where the payload does not give them.
type ProductMessage struct {
	ID         int64     `db:"id"`
	MessageID  uuid.UUID `db:"message_id"`
	Product    *string   `db:"product"`
	Amount     *int64    `db:"amount"`
	Customer   *int64    `db:"customer"`
	State      string    `db:"state"`
	UpdateTime time.Time `db:"update_time"`
}

// ListProductMessage returns every unsettled order, oldest first.
func ListProductMessage(ctx context.Context, q Querier) ([]ProductMessage, error) {
	return list[ProductMessage](ctx, q, "product_message", `
		SELECT id, message_id, product, amount, customer, state, update_time FROM product_message_detail ORDER BY id`)
}
