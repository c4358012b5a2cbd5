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

// A Handle is a message's id, the end of that id, or the integer id of its row.
type Handle struct {
	ID uuid.UUID
	// Row is used instead of ID if it is not zero.
	Row int64

	// end is used instead of ID if it is not empty. Only ParseHandle sets it.
	end string
}

// ParseHandle reads a Handle as people type it. A shortened id, such as "…1f0c9a2e", needs
// its ellipsis only if it is all digits, because a number is a row.
func ParseHandle(text string) (h Handle, err error) {
	word := strings.TrimSpace(text)
	if h.ID, err = uuid.Parse(word); err == nil {
		return h, nil
	}
	if row, err := strconv.ParseInt(word, 10, 64); err == nil && row > 0 {
		return Handle{Row: row}, nil
	}
	if match := shortID.FindStringSubmatch(strings.ToLower(word)); match != nil {
		return Handle{end: match[1]}, nil
	}
	return Handle{}, fmt.Errorf(`want a message's UUID, its last 8 to 12 characters, or its row's integer id, not "%.60s"`, text)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Handle) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHandle(string(text))
	return err
}

func (h Handle) String() string {
	switch {
	case h.Row != 0:
		return strconv.FormatInt(h.Row, 10)
	case h.end != "":
		return "…" + h.end
	}
	return h.ID.String()
}

// ids returns the one message id that h stands for, or none.
func (h Handle) ids(ctx context.Context, tx *pg.Tx) ([]uuid.UUID, error) {
	switch {
	case h.Row != 0:
		return pg.SelectAll[uuid.UUID](ctx, tx, adminsql.FindRow, h.Row)
	case h.end == "":
		return []uuid.UUID{h.ID}, nil
	}
	ids, err := pg.SelectAllWithoutJIT[uuid.UUID](ctx, tx, adminsql.FindIDsByEnd, h.end)
	if len(ids) > 1 {
		return nil, usageError("id", "it is the end of several ids; `worker messages list --search "+h.end+"` shows the whole ids, and with --settled those in the history")
	}
	return ids, err
}

// find returns the rows that h names, of one consumer if that is not empty.
func (h Handle) find(ctx context.Context, tx *pg.Tx, consumer string) ([]Message, error) {
	ids, err := h.ids(ctx, tx)
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", h, err)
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
