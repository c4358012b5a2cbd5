package reserve

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/sale"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

// placeTimeout bounds an order's transaction, waits for locks included.
const placeTimeout = 7 * time.Second

// errInDoubt marks a commit that got no answer, and so may have happened.
var errInDoubt = errors.New("the order may or may not have been placed")

// A request is a valid order, and what came with it.
type request struct {
	order         sale.Order
	correlationID string
	key           string    // for idempotency; may be empty
	deadline      time.Time // when it is revoked if still unsold; may be zero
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

// place is the one path of every order. A refusal is an answer, not an error.
// After an error nothing was written, unless it is errInDoubt.
func (s *shop) place(ctx context.Context, r request) (answer, error) {
	// A caller that leaves does not cut the commit short, which would put the
	// order in doubt for no reason.
	ctx = message.WithCorrelationID(context.WithoutCancel(ctx), r.correlationID)
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()

	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return answer{}, fmt.Errorf("starting the order's transaction: %w", err)
	}
	defer tx.Rollback()

	a, err := s.reserveOnce(ctx, tx, r)
	if err != nil {
		return answer{}, errors.Join(err, ctx.Err())
	}
	if err := tx.Commit(); err != nil {
		return answer{}, fmt.Errorf("%w: %w", errInDoubt, err)
	}
	if a.outcome == placed {
		s.log.InfoContext(ctx, "placed", append(r.order.LogArgs(ctx, a.id), "repeated", a.repeated)...)
	}
	return a, nil
}

// reserve deducts the order's stock and sends its message, or does neither.
func (s *shop) reserve(ctx context.Context, tx *sql.Tx, r request) (answer, error) {
	switch err := s.stock.Deduct(ctx, tx, r.order.Product, r.order.Amount); {
	case errors.Is(err, tables.ErrUnknownProduct):
		return answer{outcome: unknownProduct}, nil
	case errors.Is(err, tables.ErrTooLittleStock):
		return answer{outcome: tooLittleStock}, nil
	case err != nil:
		return answer{}, err
	}
	id, err := s.out.Send(ctx, tx, sale.Consumer, sale.Message.New(r.order), outbox.Deadline(r.deadline))
	return answer{outcome: placed, id: id}, err
}
