package shop

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A request is a valid order on its way to an answer.
type request struct {
	order    Order
	key      string    // the idempotency key; may be empty
	deadline time.Time // when the order is revoked if it is not sold; may be zero

	// origin gives the message this request's correlation id and trace, whichever
	// caller runs the batch.
	origin outbox.Option
	// expiry is when the request stops waiting in a queue.
	expiry time.Time

	answer answer
	err    error
	done   chan struct{} // closed once answer and err are set
}

// An outcome is what became of a request. order_key stores these values.
type outcome string

const (
	placed         outcome = "placed"
	unknownProduct outcome = "unknown product"
	tooLittleStock outcome = "too little stock"
	keyReused      outcome = "key reused"
)

// An answer is an outcome, with the message's id if the order was placed.
type answer struct {
	outcome outcome
	id      uuid.UUID
	// repeated says that this is the stored answer to an earlier request.
	repeated bool
}

// refusal says why order was not placed.
func (a answer) refusal(order Order) string {
	switch a.outcome {
	case unknownProduct:
		if strings.ContainsFunc(order.Product, unicode.IsMark) {
			// It can look just like a known name whose accents are composed.
			return fmt.Sprintf("product %q is unknown; names must match exactly, and this one is spelt %+[1]q", order.Product)
		}
		return fmt.Sprintf("product %q is unknown", order.Product)
	case tooLittleStock:
		return fmt.Sprintf("amount %d is more than the stock of %q", order.Amount, order.Product)
	default:
		return "Idempotency-Key was first used for a different order; give each order a key of its own"
	}
}

// logArgs describes an order in the same way in both services' logs, so that one
// search finds all its lines.
func (o Order) logArgs(ctx context.Context, id uuid.UUID) []any {
	return []any{"id", id, "correlation_id", message.CorrelationID(ctx), "product", o.Product, "amount", o.Amount}
}
