package outboxsql

import (
	"context"
	"fmt"

	"github.com/amends/amends/internal/pg"
)

// SetPaused pauses or resumes a declared consumer. Every claim reads the flag,
// so no frame is claimed once a pause has committed.
func SetPaused(ctx context.Context, tx *pg.Tx, consumer string, paused bool) error {
	n, err := tx.Exec(ctx, `UPDATE amends.consumers SET paused = $2 WHERE name = $1`, consumer, paused)
	if err == nil && n == 0 {
		err = fmt.Errorf("%w %q", ErrUndeclared, consumer)
	}
	return err
}

// Unroute stops new events of a type going to a consumer. Those that are in the
// outbox already still go.
func Unroute(ctx context.Context, tx *pg.Tx, messageType, consumer string) error {
	n, err := tx.Exec(ctx, `DELETE FROM amends.routes WHERE type = $1 AND consumer = $2`, messageType, consumer)
	if err == nil && n == 0 {
		err = fmt.Errorf("the type %q is not routed to consumer %q", messageType, consumer)
	}
	return err
}
