package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/message"
)

// Flush publishes the messages that are due, as far as their consumers have room
// for them, and returns. It is for a short-lived process that does not Run. It
// hears no replies: a running Outbox does, or else the resend job has the
// messages sent again.
//
// It waits up to a quarter of a second to pair with a consumer that it has not met. On a
// database that was restored or moved, it first listens ten seconds for the
// original. On a copy it fails.
func (o *Outbox) Flush(ctx context.Context) error {
	var r roster
	seen, err := o.poll(ctx, &r)
	if err == nil {
		err = o.awaitIdentity(ctx, r.consumers)
	}
	if err != nil {
		return fmt.Errorf("flush the outbox: %w", err)
	}
	var problems []error
	for _, c := range r.consumers {
		if err := o.flush(ctx, r.source, c, seen.heads); err != nil {
			problems = append(problems, fmt.Errorf("flush the messages for %q: %w", c.Name, err))
		}
	}
	return errors.Join(problems...)
}

func (o *Outbox) awaitIdentity(ctx context.Context, consumers []outboxsql.Consumer) error {
	replies := make([]message.Channel, len(consumers))
	for i, c := range consumers {
		replies[i] = message.Channel{Name: c.ReplyChannel, Mode: c.Mode}
	}
	return identity.Await(ctx, o.db, o.transport, o.log, replies)
}

func (o *Outbox) flush(ctx context.Context, source uuid.UUID, c outboxsql.Consumer, heads []outboxsql.Head) error {
	heads = slices.DeleteFunc(slices.Clone(heads), func(h outboxsql.Head) bool { return h.Consumer != c.Name })
	if len(heads) == 0 {
		return nil
	}
	relay, err := newRelay(o, source, c)
	if err != nil {
		return err
	}
	for _, head := range heads {
		for last := (claim{next: more}); last.next == more; {
			if last, err = relay.send(ctx, task{messageType: head.Type, floor: head.Floor}); err != nil {
				return err
			}
		}
	}
	return nil
}
