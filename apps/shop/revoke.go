package shop

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// deleteOrder asks sell to reject an order. The stock comes back when sell answers that it has not
// sold the order and never will, and sell may answer that it has.
func (s *reserveService) deleteOrder(w http.ResponseWriter, r *http.Request) {
	id, ok := orderID(w, r)
	if !ok {
		return
	}
	switch err := s.revoke(r.Context(), id); {
	case errors.Is(err, outbox.ErrNotFound):
		unknownOrder(w, id)
	case errors.Is(err, outbox.ErrDecided):
		web.Problem(w, http.StatusConflict, "the order has settled, so it is too late to revoke it; GET it to see how")
	case errors.Is(err, message.ErrInvalid): // Revoke has no other cause for it.
		w.Header().Set("Allow", "GET, HEAD")
		web.Problem(w, http.StatusMethodNotAllowed, "orders travel in the bare format (AMENDS_FORMAT), which cannot revoke; the order stands")
	case errors.Is(err, amends.ErrInDoubt):
		web.Problem(w, http.StatusServiceUnavailable, "the revoke may or may not have been recorded; it is safe to repeat")
	case err != nil:
		s.fail(w, r, err)
	default:
		s.log.InfoContext(r.Context(), "revoking", "id", id, "correlation_id", message.CorrelationID(r.Context()))
		accepted(w, id)
	}
}

// revoke returns [outbox.ErrDecided] only for an order that has settled, so that
// DELETE refuses no order that GET calls pending.
func (s *reserveService) revoke(ctx context.Context, id uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	err := s.client.InTx(ctx, func(tx *sqlx.Tx) error {
		if err := s.client.Revoke(ctx, tx, id); err != nil {
			return errors.Join(err, ctx.Err())
		}
		return nil
	})
	if errors.Is(err, outbox.ErrDecided) {
		status, lookupErr := s.client.Outbox.Lookup(ctx, Consumer, id)
		if lookupErr != nil || !status.Settled {
			return lookupErr
		}
	}
	return err
}
