package outboxsql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Path is how frames reach a consumer, and how its replies come back.
type Path struct {
	SendChannel  string
	ReplyChannel string
	Mode         message.Mode
	Format       message.Format
	BareType     string
}

// A Consumer is a row of amends.consumers.
type Consumer struct {
	Name string
	Path
	ResendAfter time.Duration
	RetryAfter  time.Duration
	MaxFailures int
	Paused      bool
	// Paired is the identity of its database, or the nil UUID before first contact.
	Paired uuid.UUID
}

func (c *Consumer) fields() []any {
	return []any{
		&c.Name, &c.SendChannel, &c.ReplyChannel, &c.Mode, &c.Format, pg.OrZero(&c.BareType),
		&c.ResendAfter, &c.RetryAfter, &c.MaxFailures, &c.Paused, &c.Paired,
	}
}

// Source returns the id that names this database as a sender.
func Source(ctx context.Context, tx *pg.Tx) (uuid.UUID, error) {
	return pg.One(ctx, tx, pg.Scalar[uuid.UUID], `SELECT source FROM amends.identity WHERE single`)
}

// Consumers returns the declared consumers, by name.
func Consumers(ctx context.Context, tx *pg.Tx) ([]Consumer, error) {
	return pg.Collect(ctx, tx, (*Consumer).fields, `
		SELECT name, send_channel, reply_channel, transport, format, bare_type,
		       least(extract(epoch FROM resend_after) * 1e9, 9e18)::bigint, least(extract(epoch FROM retry_after) * 1e9, 9e18)::bigint,
		       max_failures, paused, paired_with
		FROM amends.consumers ORDER BY name`)
}

// Declare adds a consumer, or changes the settings of it that c does not leave
// zero. It never changes whether the consumer is paused.
func Declare(ctx context.Context, tx *pg.Tx, c Consumer) error {
	if err := c.check(); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `
		INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`, c.Name, wire.SendChannel(c.Name), wire.ReplyChannel(c.Name)); err != nil {
		return err
	}
	was, err := pg.One(ctx, tx, (*Consumer).fields, `
		SELECT name, send_channel, reply_channel, transport, format, bare_type,
		       least(extract(epoch FROM resend_after) * 1e9, 9e18)::bigint, least(extract(epoch FROM retry_after) * 1e9, 9e18)::bigint,
		       max_failures, paused, paired_with
		FROM amends.consumers WHERE name = $1 FOR NO KEY UPDATE`, c.Name)
	if err != nil {
		return err
	}
	now := c.mergedInto(was)
	if now == was {
		return nil
	}
	if err := checkChange(ctx, tx, was, now); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `
		UPDATE amends.consumers
		SET send_channel = $2, reply_channel = $3, transport = $4, format = $5, bare_type = nullif($6, ''),
		    resend_after = $7, retry_after = $8, max_failures = $9,
		    format_time = CASE WHEN format = $5 THEN format_time ELSE statement_timestamp() END
		WHERE name = $1`,
		now.Name, now.SendChannel, now.ReplyChannel, now.Mode, now.Format, now.BareType,
		pg.Interval(now.ResendAfter), pg.Interval(now.RetryAfter), now.MaxFailures)
	return err
}

// mergedInto returns was with the settings that c does not leave zero.
func (c Consumer) mergedInto(was Consumer) Consumer {
	return Consumer{
		Name: was.Name,
		Path: Path{
			SendChannel:  cmp.Or(c.SendChannel, was.SendChannel),
			ReplyChannel: cmp.Or(c.ReplyChannel, was.ReplyChannel),
			Mode:         cmp.Or(c.Mode, was.Mode),
			Format:       cmp.Or(c.Format, was.Format),
			BareType:     cmp.Or(c.BareType, was.BareType),
		},
		ResendAfter: cmp.Or(c.ResendAfter, was.ResendAfter),
		RetryAfter:  cmp.Or(c.RetryAfter, was.RetryAfter),
		MaxFailures: cmp.Or(c.MaxFailures, was.MaxFailures),
		Paused:      was.Paused,
		Paired:      was.Paired,
	}
}

func (c Consumer) check() error {
	for _, wait := range []time.Duration{c.ResendAfter, c.RetryAfter} {
		if wait != 0 && wait < time.Millisecond {
			return fmt.Errorf("%w wait %s: it must be at least 1ms", message.ErrInvalid, wait)
		}
	}
	if c.MaxFailures < 0 || c.MaxFailures > 1<<31-1 {
		return fmt.Errorf("%w limit of %d failures: it must be a positive 32-bit number", message.ErrInvalid, c.MaxFailures)
	}
	_, unknownFormat := wire.For(c.Format, c.Name, c.BareType)
	return cmp.Or(
		wire.CheckName("consumer", c.Name), unknownFormat, wire.CheckMode(c.Mode),
		wire.CheckOptionalName("bare type", c.BareType),
		wire.CheckOptionalName("send channel", c.SendChannel),
		wire.CheckOptionalName("reply channel", c.ReplyChannel),
	)
}

func checkChange(ctx context.Context, tx *pg.Tx, was, now Consumer) error {
	switch {
	case now.SendChannel == now.ReplyChannel:
		return errors.New("frames and replies need a channel each")
	case now.Format == message.Bare && now.BareType == "":
		return errors.New("the bare format carries one type: name it")
	case now.Format == was.Format && (now.Format != message.Bare || now.BareType == was.BareType):
		return nil
	}
	// The formats deduplicate by different ids, so a message that was sent in
	// both would be applied twice.
	remain, err := pg.SelectAll[bool](ctx, tx, `SELECT EXISTS (SELECT FROM amends.outbox WHERE consumer = $1)`, was.Name)
	if err == nil && remain[0] {
		return fmt.Errorf("its format cannot change from %s while messages remain: let them settle first", was.Format)
	}
	if err != nil || now.Format != message.Bare {
		return err
	}
	// Such a route would have every Publish of its type refused, for all consumers.
	others, err := pg.SelectAll[string](ctx, tx, `SELECT type FROM amends.routes WHERE consumer = $1 AND type <> $2 ORDER BY type`,
		was.Name, now.BareType)
	if len(others) > 0 {
		return fmt.Errorf("the bare format carries one type, and the events %q are routed to it too", others)
	}
	return err
}

// DeclareRoute is Route, unless an operator has unrouted the type. The consumer's
// row must be locked, as Declare leaves it.
func DeclareRoute(ctx context.Context, tx *pg.Tx, messageType, consumer string) error {
	if err := wire.CheckName("type", messageType); err != nil {
		return err
	}
	unrouted, err := pg.One(ctx, tx, pg.Scalar[bool], `SELECT $1::text = ANY (unrouted_types) FROM amends.consumers WHERE name = $2`,
		messageType, consumer)
	if err != nil || unrouted {
		return err
	}
	return Route(ctx, tx, messageType, consumer)
}

// Route sends events of a type to a declared consumer from now on.
func Route(ctx context.Context, tx *pg.Tx, messageType, consumer string) error {
	if err := cmp.Or(wire.CheckName("type", messageType), wire.CheckName("consumer", consumer)); err != nil {
		return err
	}
	if err := checkAccepted(ctx, tx.SQL, Draft{Consumer: consumer, Type: messageType}); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `
		UPDATE amends.consumers SET unrouted_types = array_remove(unrouted_types, $1::text) WHERE name = $2 AND $1 = ANY (unrouted_types)`,
		messageType, consumer); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO amends.routes (type, consumer) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		messageType, consumer)
	return err
}

// Routes returns each type of event with each consumer that it goes to.
func Routes(ctx context.Context, tx *pg.Tx) ([]Flow, error) {
	return pg.Collect(ctx, tx, (*Flow).Fields, `SELECT consumer, type FROM amends.routes ORDER BY type, consumer`)
}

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
// outbox already still go. Only Route undoes it.
func Unroute(ctx context.Context, tx *pg.Tx, messageType, consumer string) error {
	if _, err := tx.Exec(ctx, `
		UPDATE amends.consumers SET unrouted_types = array_append(array_remove(unrouted_types, $1::text), $1) WHERE name = $2`,
		messageType, consumer); err != nil {
		return err
	}
	n, err := tx.Exec(ctx, `DELETE FROM amends.routes WHERE type = $1 AND consumer = $2`, messageType, consumer)
	if err == nil && n == 0 {
		err = fmt.Errorf("the type %q is not routed to consumer %q", messageType, consumer)
	}
	return err
}
