package identity

import (
	"context"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/pg"
)

// warn logs an error from the database. An outage is left to the Outbox or Inbox, which logs it once.
func warn(ctx context.Context, repeats *logutil.Repeats, what string, err error) {
	if err != nil && ctx.Err() == nil && !pg.Transient(err) {
		repeats.Warn(what, "error", err)
	}
}
