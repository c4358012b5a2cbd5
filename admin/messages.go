package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Handle is a message's id, or the integer id of its row.
type Handle struct{ adminsql.Handle }

// ParseHandle reads a Handle as people type it.
func ParseHandle(text string) (h Handle, err error) {
	word := strings.TrimSpace(text)
	if h.ID, err = uuid.Parse(word); err == nil {
		return h, nil
	}
	if h.Row, err = strconv.ParseInt(word, 10, 64); err != nil || h.Row < 1 {
		return Handle{}, fmt.Errorf("want a message's UUID or its row's integer id, not %.60q", text)
	}
	return h, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Handle) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHandle(string(text))
	return err
}

func (h Handle) String() string {
	if h.Row != 0 {
		return strconv.FormatInt(h.Row, 10)
	}
	return h.ID.String()
}

// find returns the rows that h names, of one consumer if that is not empty.
func (h Handle) find(ctx context.Context, tx *pg.Tx, consumer string) ([]adminsql.Message, error) {
	found, err := adminsql.Find(ctx, tx, h.Handle)
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", h, err)
	}
	found = slices.DeleteFunc(found, func(m adminsql.Message) bool { return consumer != "" && m.Consumer != consumer })
	if len(found) == 0 {
		return nil, fmt.Errorf("message %s for consumer %q: %w", h, consumer, outboxsql.ErrNotFound)
	}
	return found, nil
}

// shownActions bounds the actions that are shown with a message or a saga.
const shownActions = 100

// A Detail is all that the sender knows of a message to one consumer.
type Detail struct {
	adminsql.Message
	Why string `json:"why"`
	adminsql.Contents
	Actions []adminsql.Record `json:"actions"`
}

// Message returns a message, settled or not: of an event, a Detail for each
// consumer, unless one is named. With none, its error wraps store.ErrNotFound.
func (d *Client) Message(ctx context.Context, h Handle, consumer string) ([]Detail, error) {
	return read(ctx, d.db, func(tx *pg.Tx) ([]Detail, error) {
		found, err := h.find(ctx, tx, consumer)
		if err != nil {
			return nil, err
		}
		records, err := adminsql.RecordsOf(ctx, tx, adminsql.KindMessage, found[0].ID.String(), shownActions)
		if err != nil {
			return nil, err
		}
		all := make([]Detail, len(found))
		for i, m := range found {
			contents, err := adminsql.ReadContents(ctx, tx, m.Ref)
			if err != nil {
				return nil, err
			}
			own := slices.DeleteFunc(slices.Clone(records), func(r adminsql.Record) bool { return r.Consumer != m.Consumer })
			all[i] = Detail{m, Why(m), contents, OrEmpty(own)}
		}
		return all, nil
	})
}

// Why says what a message waits for, and what would move it.
func Why(m adminsql.Message) string {
	switch m.Waiting {
	case adminsql.WaitOperator:
		return "It waits for an operator to retry, revoke or resolve it."
	case adminsql.WaitHandler:
		if m.Failures > 0 {
			return fmt.Sprintf("Its verdict's handler has failed, and is in backoff until %s.", Stamp(m.Due))
		}
		return "Its verdict waits for a process that has the handler. Start one, or dismiss it."
	case adminsql.WaitPause:
		return "Its consumer is paused, until `worker consumers resume`."
	case adminsql.WaitBackoff:
		return fmt.Sprintf("It has failed, and is in backoff until %s.", Stamp(m.Due))
	case adminsql.WaitDelay:
		return fmt.Sprintf("Its sender has delayed it until %s.", cmp.Or(Stamp(m.Due), "further notice"))
	case adminsql.WaitKey:
		if m.Behind == uuid.Nil {
			return "It is parked behind a message of its key that is gone. `worker purge` frees it."
		}
		return fmt.Sprintf("Its key is held up by message %s, which has no verdict yet.", m.Behind)
	case adminsql.WaitSilence:
		return "Its consumer is silent. Check that it runs and handles this type, and that the resend job runs."
	case adminsql.WaitReply:
		return fmt.Sprintf("It was sent at %s, and awaits the reply.", Stamp(m.Sent))
	case adminsql.WaitRelay:
		return "It is due, and waits for a relay with room to send it, such as `worker run`."
	}
	return fmt.Sprintf("It settled at %s.", Stamp(m.Settled))
}
