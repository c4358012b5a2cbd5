package admin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A Consumer is a declared consumer. [outbox.Consumer] explains its settings.
type Consumer struct {
	Name         string         `json:"name"`
	Paused       bool           `json:"paused"`
	Events       []string       `json:"events"`
	SendChannel  string         `json:"send_channel"`
	ReplyChannel string         `json:"reply_channel"`
	Mode         message.Mode   `json:"transport"`
	Format       message.Format `json:"format"`
	BareType     string         `json:"bare_type,omitempty"`
	ResendAfter  time.Duration  `json:"resend_after"`
	RetryAfter   time.Duration  `json:"retry_after"`
	MaxFailures  int            `json:"max_failures"`
	// PairedWith is the identity of its database. It is zero before the first reply.
	PairedWith uuid.UUID `json:"paired_with,omitzero"`
	// Unchanged is set by a change that found nothing to do, and so was not recorded.
	Unchanged bool `json:"unchanged,omitempty"`
}

// Consumers lists the declared consumers.
func (c *Client) Consumers(ctx context.Context) ([]Consumer, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]Consumer, error) { return readConsumers(ctx, tx) })
}

func readConsumers(ctx context.Context, tx *pg.Tx) ([]Consumer, error) {
	declared, err := outboxsql.Consumers(ctx, tx)
	if err != nil {
		return nil, err
	}
	routes, err := outboxsql.Routes(ctx, tx)
	events := map[string][]string{}
	for _, route := range routes {
		events[route.Consumer] = append(events[route.Consumer], route.Type)
	}
	all := make([]Consumer, len(declared))
	for i, c := range declared {
		all[i] = Consumer{
			Name: c.Name, Paused: c.Paused, Events: orEmpty(events[c.Name]), PairedWith: c.Paired,
			SendChannel: c.SendChannel, ReplyChannel: c.ReplyChannel, Mode: c.Mode, Format: c.Format, BareType: c.BareType,
			ResendAfter: c.ResendAfter, RetryAfter: c.RetryAfter, MaxFailures: c.MaxFailures,
		}
	}
	return all, err
}

// Declare does what [outbox.Outbox.Declare] does, and records it. Like the other
// changes to a consumer, it returns the consumer as the change leaves it.
func (c *Client) Declare(ctx context.Context, d outbox.Consumer, by Signature) (Consumer, error) {
	detail := flagText("send-channel", d.SendChannel) + flagText("reply-channel", d.ReplyChannel) +
		flagText("transport", d.Mode) + flagText("format", d.Format) + flagText("bare-type", d.BareType) +
		flagText("resend-after", d.ResendAfter) + flagText("retry-after", d.RetryAfter) + flagText("max-failures", d.MaxFailures)
	return c.changeSettings(ctx, d.Name, "add", detail, by, func(tx *pg.Tx) error {
		err := outboxsql.Declare(ctx, tx, outboxsql.Consumer{
			Name:        d.Name,
			Path:        outboxsql.Path{SendChannel: d.SendChannel, ReplyChannel: d.ReplyChannel, Mode: d.Mode, Format: d.Format, BareType: d.BareType},
			ResendAfter: d.ResendAfter, RetryAfter: d.RetryAfter, MaxFailures: d.MaxFailures,
		})
		if err != nil {
			return err
		}
		return changeRoutes(ctx, tx, d.Name, d.Events, outboxsql.Route)
	})
}

// Route sends events of these types to a consumer from now on.
func (c *Client) Route(ctx context.Context, consumer string, types []string, by Signature) (Consumer, error) {
	return c.changeSettings(ctx, consumer, "route", quoteAll(types), by, func(tx *pg.Tx) error {
		return changeRoutes(ctx, tx, consumer, types, outboxsql.Route)
	})
}

// Unroute stops sending new events of these types to a consumer. A service that
// declares the route does not bring it back.
func (c *Client) Unroute(ctx context.Context, consumer string, types []string, by Signature) (Consumer, error) {
	return c.changeSettings(ctx, consumer, "unroute", quoteAll(types), by, func(tx *pg.Tx) error {
		return changeRoutes(ctx, tx, consumer, types, outboxsql.Unroute)
	})
}

func changeRoutes(ctx context.Context, tx *pg.Tx, consumer string, types []string, change func(context.Context, *pg.Tx, string, string) error) error {
	for _, event := range types {
		if err := change(ctx, tx, event, consumer); err != nil {
			return err
		}
	}
	return nil
}

// Pause holds a consumer's messages in the outbox until Resume.
func (c *Client) Pause(ctx context.Context, consumer string, by Signature) (Consumer, error) {
	return c.changeSettings(ctx, consumer, "pause", "", by, func(tx *pg.Tx) error { return outboxsql.SetPaused(ctx, tx, consumer, true) })
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context, consumer string, by Signature) (Consumer, error) {
	return c.changeSettings(ctx, consumer, "resume", "", by, func(tx *pg.Tx) error { return outboxsql.SetPaused(ctx, tx, consumer, false) })
}

// Pair pairs a consumer with the database that has an identity or, for uuid.Nil, with
// the next one that answers. While sent messages have no verdict it needs force,
// because both databases could apply them. It is always recorded, because it also
// makes unanswered messages due.
func (c *Client) Pair(ctx context.Context, consumer string, identity uuid.UUID, force bool, by Signature) (Consumer, error) {
	return c.changeConsumer(ctx, consumer, "pair", flagText("with", identity)+flagText("force", force), by, func(tx *pg.Tx) error {
		if _, err := outboxsql.LockPairing(ctx, tx, consumer); err != nil {
			return err
		}
		sent, err := outboxsql.CountSentUndecided(ctx, tx, consumer)
		if err != nil {
			return err
		}
		if sent > 0 && !force {
			return usageError("--force", "needed, as there is no verdict on "+humanize.Plural(sent, "sent message")+
				". The previous database may have applied what the next would apply again")
		}
		if _, err := outboxsql.ReleaseUnanswered(ctx, tx, consumer); err != nil {
			return err
		}
		return outboxsql.SetPairing(ctx, tx, consumer, identity)
	})
}

// errUnchanged is how a change tells changeConsumer that it found nothing to do.
var errUnchanged = errors.New("nothing was changed")

// changeSettings is changeConsumer for a change whose whole effect shows in a [Consumer].
// It records nothing if the consumer stays as it was.
func (c *Client) changeSettings(ctx context.Context, name, verb, detail string, by Signature, change func(*pg.Tx) error) (Consumer, error) {
	return c.changeConsumer(ctx, name, verb, detail, by, func(tx *pg.Tx) error {
		if err := wire.CheckName("consumer", name); err != nil {
			return err
		}
		// Without the lock, another operator's change between the two reads could hide this one, or pass for it.
		if _, err := tx.Exec(ctx, adminsql.LockConsumer, name); err != nil {
			return err
		}
		before, err := readConsumers(ctx, tx)
		if err != nil {
			return err
		}
		if err := change(tx); err != nil {
			return err
		}
		after, err := readConsumers(ctx, tx)
		isOther := func(c Consumer) bool { return c.Name != name }
		if err == nil && reflect.DeepEqual(slices.DeleteFunc(before, isOther), slices.DeleteFunc(after, isOther)) {
			return errUnchanged
		}
		return err
	})
}

// changeConsumer makes a change and records it, unless the change returns errUnchanged.
func (c *Client) changeConsumer(ctx context.Context, name, verb, detail string, by Signature, change func(*pg.Tx) error) (Consumer, error) {
	changed, err := pg.Get(ctx, c.db, func(tx *pg.Tx) (Consumer, error) {
		err := change(tx)
		unchanged := errors.Is(err, errUnchanged)
		if err != nil && !unchanged {
			return Consumer{}, err
		}
		all, err := readConsumers(ctx, tx)
		if err != nil {
			return Consumer{}, err
		}
		i := slices.IndexFunc(all, func(c Consumer) bool { return c.Name == name })
		if i < 0 {
			return Consumer{}, unknownName("consumer", name, distinct(all, func(c Consumer) string { return c.Name }))
		}
		if unchanged {
			all[i].Unchanged = true
			return all[i], nil
		}
		return all[i], by.record(ctx, tx, Action{Verb: verb, Kind: kindConsumer, Detail: strings.TrimSpace(detail)}, name)
	})
	err = plainQuotes(err, name)
	switch {
	case errors.Is(err, message.ErrInvalid):
		return Consumer{}, &UsageError{What: verb, Err: err}
	case err != nil:
		return Consumer{}, fmt.Errorf("%s: %w", verb, err)
	}
	return changed, nil
}

// flagText writes a setting for an action's Detail as the worker's flag, unless it is zero.
func flagText[T comparable](name string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(" --%s=%v", name, value)
}

// checkConsumer refuses a filter's consumer that is not declared and has no
// messages. Otherwise a misspelt name would look like a consumer with nothing stuck.
func checkConsumer(ctx context.Context, tx *pg.Tx, name string) error {
	if name == "" {
		return nil
	}
	declared, err := outboxsql.Consumers(ctx, tx)
	names := distinct(declared, func(c outboxsql.Consumer) string { return c.Name })
	if err != nil || slices.Contains(names, name) {
		return err
	}
	count, err := countMessages(ctx, tx, Filter{Consumer: name})
	if err != nil || count.Messages > 0 {
		return err
	}
	return unknownName("consumer", name, names)
}
