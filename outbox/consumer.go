package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A Consumer says how messages travel to one receiving service. A field that is
// left zero keeps its stored value, or for a new consumer its default.
type Consumer struct {
	Name string
	// Events are types of event to route to it, beside those already routed.
	// A type that an operator has unrouted stays so.
	Events []string

	// SendChannel and ReplyChannel default to amends.NAME.send and
	// amends.NAME.success. These, Mode and Format must match its inbox's.
	SendChannel  string
	ReplyChannel string
	Mode         message.Mode
	// Format cannot change while messages remain.
	Format message.Format
	// BareType is the one type that the bare format carries.
	BareType string

	// ResendAfter is the silence after which a message is overdue. The default is 5s.
	ResendAfter time.Duration
	// RetryAfter is the wait after a first failure. It doubles with each
	// further one, up to an hour. The default is 1s.
	RetryAfter time.Duration
	// MaxFailures is how many failures make a message dead. The default is 10.
	MaxFailures int
}

// Declare stores a consumer in the database, where every process that sends
// finds it. It changes only what c names, and never resumes a paused consumer.
func (o *Outbox) Declare(ctx context.Context, c Consumer) error {
	o.noteSender()
	err := o.db.InTx(ctx, func(tx *pg.Tx) error {
		err := outboxsql.Declare(ctx, tx, outboxsql.Consumer{
			Name: c.Name,
			Path: outboxsql.Path{
				SendChannel: c.SendChannel, ReplyChannel: c.ReplyChannel, Mode: c.Mode, Format: c.Format, BareType: c.BareType,
			},
			ResendAfter: c.ResendAfter, RetryAfter: c.RetryAfter, MaxFailures: c.MaxFailures,
		})
		for _, event := range c.Events {
			if err == nil {
				err = outboxsql.DeclareRoute(ctx, tx, event, c.Name)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("declare consumer %.255q: %w", c.Name, err)
	}
	o.pollNow.Wake()
	return nil
}
