package shop

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// deleteOrder only asks. The stock comes back when sell answers that it has not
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
	case errors.Is(err, outboxsql.ErrBare):
		w.Header().Set("Allow", "GET, HEAD")
		web.Problem(w, http.StatusMethodNotAllowed, "orders travel in the bare format (AMENDS_FORMAT), which cannot revoke; the order stands")
	case errors.Is(err, errRevokeInDoubt):
		web.Problem(w, http.StatusServiceUnavailable, errRevokeInDoubt.Error()+"; it is safe to repeat")
	case err != nil:
		s.fail(w, r, err)
	default:
		s.log.InfoContext(r.Context(), "revoking", "id", id, "correlation_id", message.CorrelationID(r.Context()))
		accepted(w, id)
	}
}

var errRevokeInDoubt = errors.New("the revoke may or may not have been recorded")

// revoke returns [outbox.ErrDecided] only for an order that has settled, so that
// DELETE refuses no order that GET calls pending.
func (s *reserveService) revoke(ctx context.Context, id uuid.UUID) error {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	err := s.commitRevoke(ctx, id)
	if errors.Is(err, outbox.ErrDecided) {
		if status, err := s.out.Lookup(ctx, Consumer, id); !status.Settled {
			return err
		}
	}
	return err
}

func (s *reserveService) commitRevoke(ctx context.Context, id uuid.UUID) error {
	err := s.pool.InTx(ctx, func(tx *sqlx.Tx) error {
		if err := s.out.Revoke(ctx, tx.Tx, id); err != nil {
			return errors.Join(err, ctx.Err())
		}
		return nil
	})
	if errors.Is(err, pg.ErrInDoubt) {
		return fmt.Errorf("%w: %w", errRevokeInDoubt, err)
	}
	return err
}
