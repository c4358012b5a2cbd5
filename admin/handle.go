package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Handle is a message's id, or the integer id of its row.
type Handle struct {
	ID uuid.UUID
	// Row is used instead of ID if it is not zero.
	Row int64
}

// ParseHandle reads a Handle as people type it.
func ParseHandle(text string) (h Handle, err error) {
	word := strings.TrimSpace(text)
	if h.ID, err = uuid.Parse(word); err == nil {
		return h, nil
	}
	if h.Row, err = strconv.ParseInt(word, 10, 64); err != nil || h.Row < 1 {
		return Handle{}, fmt.Errorf(`want a message's UUID or its row's integer id, not "%.60s"`, text)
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
func (h Handle) find(ctx context.Context, tx *pg.Tx, consumer string) ([]Message, error) {
	ids := []uuid.UUID{h.ID}
	if h.Row != 0 {
		var err error
		if ids, err = pg.SelectAll[uuid.UUID](ctx, tx, adminsql.FindRow, h.Row); err != nil {
			return nil, fmt.Errorf("message %s: %w", h, err)
		}
	}
	found, err := readMessages(ctx, tx, ids)
	found = slices.DeleteFunc(found, func(m Message) bool { return h.Row != 0 && m.Row != h.Row })
	if err != nil || len(found) == 0 {
		return nil, fmt.Errorf("message %s: %w", h, cmp.Or(err, outboxsql.ErrNotFound))
	}
	found = slices.DeleteFunc(found, func(m Message) bool { return consumer != "" && m.Consumer != consumer })
	if len(found) == 0 {
		return nil, fmt.Errorf(`message %s for consumer "%s": %w`, h, consumer, outboxsql.ErrNotFound)
	}
	return found, nil
}
