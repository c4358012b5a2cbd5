package amends

import (
	"context"
	"fmt"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/message"
)

// A Schedule sends a message at each tick of a cron expression.
type Schedule struct {
	// Name identifies the schedule in its database. It has at most 200 bytes.
	Name string
	// Cron is a cron expression such as "0 3 * * *", a word such as "@daily", or a
	// duration such as "15m". It is in UTC unless it starts with a zone, as in
	// "TZ=Europe/Paris 0 3 * * *".
	Cron string
	// Consumer gets the Message. Its handler reads the tick from [inbox.Message.Tick].
	Consumer string
	Message  message.Message
	// CatchUp sends every tick that was missed during downtime. The default sends only the latest.
	CatchUp bool
}

// Schedule stores a schedule in the database, or updates the one of that name. From then
// on each tick sends exactly one message, however many clients and workers run. The
// messages carry the headers of ctx.
//
// Call it at each start. That keeps the next run and an operator's pause. A changed Cron
// takes effect from now. The schedule stays until an operator removes it.
//
// A mistake in s gives an error that wraps [message.ErrInvalid] or [outbox.ErrUndeclared].
func (c *Client) Schedule(ctx context.Context, s Schedule) error {
	err := c.Declare(ctx)
	if err == nil {
		err = c.db.InTx(ctx, func(tx *pg.Tx) error { return recurring.Declare(ctx, tx, recurring.Declaration(s)) })
	}
	if err != nil {
		return fmt.Errorf("schedule %.200q: %w", s.Name, err)
	}
	return nil
}
