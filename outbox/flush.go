package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/message"
)

// Flush publishes the messages that are due, as far as their consumers have room for them, and
// returns. It is for a short-lived process that does not Run. It receives no replies: a
// running Outbox does, or else the messages are resent.
//
// It waits up to a quarter of a second to pair with a new consumer. On a database that was
// restored or moved, it first listens ten seconds for the original. On a copy it fails.
func (o *Outbox) Flush(ctx context.Context) error {
	source, consumers, err := o.readConsumers(ctx)
	consumers = slices.DeleteFunc(consumers, func(c outboxsql.Consumer) bool { return c.Mode == message.Local })
	if err == nil {
		err = o.awaitIdentity(ctx, consumers)
	}
	var work []outboxsql.Work
	if err == nil {
		work, _, err = outboxsql.Scan(ctx, o.db, resendGrace)
	}
	if err != nil {
		return fmt.Errorf("flush the outbox: %w", err)
	}
	var problems []error
	for _, c := range consumers {
		if err := o.flush(ctx, source, c, work); err != nil {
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

// flush claims from each of a consumer's flows for as long as that makes progress.
func (o *Outbox) flush(ctx context.Context, source uuid.UUID, c outboxsql.Consumer, work []outboxsql.Work) error {
	relay, err := newRelay(o, source, c)
	if err != nil {
		return err
	}
	s := newSchedule()
	for _, w := range work {
		if w.Consumer == c.Name && (w.Kind == outboxsql.DueRows || w.Kind == outboxsql.DueRevokes) {
			s.found(w)
		}
	}
	for {
		requests, wait := s.take()
		if len(requests) == 0 && wait > busyGap {
			return nil
		}
		if len(requests) == 0 && !loop.Sleep(ctx, wait) {
			return ctx.Err()
		}
		progress := len(requests) == 0
		for _, request := range requests {
			claim, err := relay.send(ctx, request)
			if err != nil {
				return err
			}
			s.done(request, claim, false)
			progress = progress || len(claim.Rows)+claim.Parked > 0
		}
		if !progress {
			return nil
		}
	}
}
