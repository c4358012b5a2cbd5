package store

import (
	"context"
	"fmt"
)

// SetPaused pauses or resumes a declared consumer. Every claim reads the flag,
// so no frame is claimed once a pause has committed.
func (tx *Tx) SetPaused(ctx context.Context, consumer string, paused bool) error {
	n, err := tx.exec(ctx, `UPDATE amends.consumers SET paused = $2 WHERE name = $1`, consumer, paused)
	if err == nil && n == 0 {
		err = fmt.Errorf("%w %q", ErrUndeclared, consumer)
	}
	return err
}

// Unroute stops new events of a type going to a consumer. Those that are in the
// outbox already still go.
func (tx *Tx) Unroute(ctx context.Context, messageType, consumer string) error {
	n, err := tx.exec(ctx, `DELETE FROM amends.routes WHERE type = $1 AND consumer = $2`, messageType, consumer)
	if err == nil && n == 0 {
		err = fmt.Errorf("the type %q is not routed to consumer %q", messageType, consumer)
	}
	return err
}
