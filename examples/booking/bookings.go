package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

type request struct {
	Room  string `json:"room"`
	Night string `json:"night"`
	Email string `json:"email"`
}

type booking struct {
	ID int64 `json:"id"`
	request
}

var (
	bookRoom  = message.Define[request, booking]("BookRoom")
	closePast = message.Define[struct{}, message.None]("ClosePast")
)

// book stores the booking and sends its confirmation, in one transaction.
// No statement in this file names the tenant: the policy does.
func (s *service) book(ctx context.Context, tx message.Tx, m inbox.Message[request]) (booking, error) {
	b := booking{request: m.Payload}
	err := amendspgx.Tx(tx).QueryRow(ctx,
		`INSERT INTO bookings (room, night, email) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id`,
		b.Room, b.Night, b.Email).Scan(&b.ID)
	if errors.Is(err, pgx.ErrNoRows) {
		return b, inbox.Reject("the room is taken")
	}
	if err != nil {
		return b, err
	}
	_, err = s.client.Send(ctx, tx, consumer, sendMail.New(b), outbox.Deadline(time.Now().Add(24*time.Hour)))
	return b, err
}

// closePastBookings is the nightly job.
func closePastBookings(ctx context.Context, tx message.Tx, m inbox.Message[struct{}]) (message.None, error) {
	_, err := amendspgx.Tx(tx).Exec(ctx, `UPDATE bookings SET past = true WHERE NOT past AND night < $1`, m.Tick().UTC())
	return nil, err
}

func nothingToUndo[P any](context.Context, message.Tx, outbox.Rejected[P]) error { return nil }
