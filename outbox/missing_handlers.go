package outbox

import (
	"context"
	"strings"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// missingHandlerGap is the time between checks for rejections that have no handler.
const missingHandlerGap = 5 * time.Second

// reportMissingHandlers lets the status tell a service that lacks an OnRejected handler
// from one that is not running. A worker, which only relays, reports nothing.
func (o *Outbox) reportMissingHandlers(ctx context.Context) {
	var handled []string
	for key := range o.handlers {
		// A name with @ is a listener of the engine's own, which a worker may have too.
		if !strings.HasPrefix(key.Name, "@") {
			o.noteSender()
		}
		if key.Verdict == message.Rejected {
			handled = append(handled, key.Name)
		}
	}
	for loop.Sleep(ctx, missingHandlerGap) {
		if !o.isSender.Load() {
			continue
		}
		// The poller logs an outage, and the next check tries again.
		_ = o.db.InTx(ctx, func(tx *pg.Tx) error {
			types, err := outboxsql.UnhandledRejections(ctx, tx, handled)
			if err != nil || len(types) == 0 {
				return err
			}
			o.repeats.Warn("rejections wait, and this process has no OnRejected handler for them", "types", types)
			return outboxsql.NoteMissingHandlers(ctx, tx, types)
		})
	}
}

// noteSender writes only once, so that concurrent sends share no write.
func (o *Outbox) noteSender() {
	if !o.isSender.Load() {
		o.isSender.Store(true)
	}
}
