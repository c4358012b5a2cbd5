package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const defaultPageSize = 100

// A Page is a part of a list.
type Page[T any] struct {
	Items []T
	// More is true if the list goes on after Items.
	More bool
	// Next is then the After of the query for the next page.
	Next string
}

func pageSize(limit int) int {
	if limit <= 0 {
		return defaultPageSize
	}
	return limit
}

// newPage takes the rows of a query that asked for one more than limit.
func newPage[T any](rows []T, limit int, after func(T) string) Page[T] {
	if len(rows) <= limit {
		return Page[T]{Items: orEmpty(rows)}
	}
	return Page[T]{Items: rows[:limit], More: true, Next: after(rows[limit-1])}
}

// A Filter selects messages. An empty field matches all.
type Filter struct {
	Consumer, Type, Key string
	// State is pending, dead, applied or rejected. In the outbox, "unsettled"
	// matches both verdicts.
	State string
	// Headers selects the messages that have all of these.
	Headers map[string]string
}

// IsZero reports whether f matches every message.
func (f Filter) IsZero() bool { return f.Consumer+f.Type+f.Key+f.State == "" && len(f.Headers) == 0 }

func (f Filter) check() error {
	if err := wire.CheckHeaders(f.Headers); err != nil {
		return &UsageError{What: "header", Err: err}
	}
	if !slices.Contains([]string{"", "pending", "dead", "applied", "rejected", "unsettled"}, f.State) {
		return usageError("state", "want pending, dead, applied, rejected or unsettled")
	}
	return nil
}

// args returns a statement's arguments for a checked filter. The headers follow more.
func (f Filter) args(more ...any) []any {
	headers, _ := wire.EncodeHeaders(f.Headers)
	return slices.Concat([]any{f.Consumer, f.Type, f.Key, f.State}, more, []any{string(headers)})
}

// A MessageQuery selects a page of messages.
type MessageQuery struct {
	Filter Filter
	// Settled lists the history, last settled first, instead of the outbox, oldest first.
	Settled bool
	// Text is looked for in the id, type, key, correlation id, error, reason and payload.
	// White space, JSON's escapes and the case of ASCII letters do not matter. A control
	// character may be written as the console shows it, such as \a.
	Text string
	// After is the Next of the previous page, if any.
	After string
	// Limit is the size of the page. The default is 100.
	Limit int
}

// Messages lists messages. A page leaves out those that change state while it is read.
func (c *Client) Messages(ctx context.Context, q MessageQuery) (Page[Message], error) {
	if err := cmp.Or(q.Filter.check(), checkSearch(q.Text)); err != nil {
		return Page[Message]{}, err
	}
	q.Limit = pageSize(q.Limit)
	after, err := q.start()
	if err != nil {
		return Page[Message]{}, err
	}
	return read(ctx, c.db, func(tx *pg.Tx) (Page[Message], error) {
		for {
			refs, err := q.search(ctx, tx, after)
			if err != nil {
				return Page[Message]{}, err
			}
			if len(refs.Items) == 0 {
				return Page[Message]{Items: []Message{}}, checkConsumer(ctx, tx, q.Filter.Consumer)
			}
			found, err := q.read(ctx, tx, refs.Items)
			if err != nil || len(found) > 0 {
				return Page[Message]{Items: found, More: refs.More, Next: refs.Next}, err
			}
			after = refs.Items[len(refs.Items)-1]
		}
	})
}

// start returns the place that the page comes after.
func (q MessageQuery) start() (place, error) {
	switch {
	case q.After != "":
		return parsePlace(q.After)
	case q.Settled:
		return place{Settled: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, nil
	}
	return place{}, nil
}

func (q MessageQuery) search(ctx context.Context, tx *pg.Tx, after place) (Page[place], error) {
	patterns, err := searchPatterns(ctx, tx, q.Text)
	if err != nil {
		return Page[place]{}, err
	}
	search, scan := adminsql.SearchOutbox, adminsql.ScanOutbox
	args := q.Filter.args(patterns, after.ID, after.Consumer, q.Limit+1)
	if q.Settled {
		search, scan = adminsql.SearchHistory, adminsql.ScanHistory
		args = append(args, after.Settled)
	}
	refs, err := pg.SelectAllWithoutJIT[place](ctx, tx, search, args...)
	if err == nil && len(refs) <= q.Limit {
		refs, err = pg.SelectAllWithoutJIT[place](ctx, tx, scan, args...)
	}
	return newPage(refs, q.Limit, place.String), err
}

// read returns, in the order of refs, the messages that the query still matches.
func (q MessageQuery) read(ctx context.Context, tx *pg.Tx, refs []place) (found []Message, err error) {
	all, err := readMessages(ctx, tx, distinct(refs, func(r place) uuid.UUID { return r.ID }))
	byRef := map[place]Message{}
	for _, m := range all {
		inState := q.Filter.State == "" || q.Filter.State == m.State || q.Filter.State == "unsettled" && m.Waiting == WaitHandler
		if inState && q.Settled == (m.Waiting == "") {
			byRef[place{m.ID, m.Consumer, m.Settled.UTC()}] = m
		}
	}
	for _, ref := range refs {
		ref.Settled = ref.Settled.UTC()
		if m, ok := byRef[ref]; ok {
			found = append(found, m)
		}
	}
	return found, err
}

// A messageCount is the number of messages in the outbox that match a filter.
type messageCount struct {
	Messages int `db:"messages"`
}

func countMessages(ctx context.Context, tx *pg.Tx, f Filter) (messageCount, error) {
	rows, err := pg.SelectAllWithoutJIT[messageCount](ctx, tx, adminsql.CountMessages, f.args()...)
	if err != nil {
		return messageCount{}, err
	}
	return rows[0], nil
}
