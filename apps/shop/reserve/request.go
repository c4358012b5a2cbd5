package reserve

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/amends/amends/apps/shop/sale"
)

// A request is a valid order, and what came with it.
type request struct {
	order    sale.Order
	key      string    // for idempotency; may be empty
	deadline time.Time // when it is revoked if still unsold; may be zero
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
func (a answer) refusal(order sale.Order) string {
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
