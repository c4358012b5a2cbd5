package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const defaultPageSize = 100

// A Page is the first part of a list.
type Page[T any] struct {
	Items []T
	// More is true if the list goes on after Items.
	More bool
}

func pageSize(limit int) int {
	if limit <= 0 {
		return defaultPageSize
	}
	return limit
}

// newPage takes the rows of a query that asked for one more than limit.
func newPage[T any](rows []T, limit int) Page[T] {
	return Page[T]{Items: orEmpty(rows[:min(len(rows), limit)]), More: len(rows) > limit}
}

// A Filter selects messages. An empty field matches all.
type Filter struct {
	Consumer, Type, Key string
	// State is pending, dead, applied or rejected. In the outbox, "unsettled"
	// matches both verdicts.
	State string
}

func (f Filter) check() error {
	if !slices.Contains([]string{"", "pending", "dead", "applied", "rejected", "unsettled"}, f.State) {
		return usageError("state", "want pending, dead, applied, rejected or unsettled")
	}
	return nil
}

func (f Filter) args(more ...any) []any {
	return append([]any{f.Consumer, f.Type, f.Key, f.State}, more...)
}

// A MessageQuery selects a page of messages.
type MessageQuery struct {
	Filter Filter
	// Settled lists the history, newest first, instead of the outbox, oldest first.
	Settled bool
	// Text is looked for in the key, the correlation id, the error, the reason and
	// the payload as it was written. The case of ASCII letters does not matter.
	Text string
	// Headers selects the messages that have all of these.
	Headers map[string]string
	// After is the last message of the previous page, if any.
	After Ref
	// Limit is the size of the page. The default is 100.
	Limit int
}

// Messages lists messages. A page leaves out those that change state while it is read.
func (c *Client) Messages(ctx context.Context, q MessageQuery) (Page[Message], error) {
	if err := q.Filter.check(); err != nil {
		return Page[Message]{}, err
	}
	q.Limit = pageSize(q.Limit)
	if q.Settled && q.After.ID == uuid.Nil {
		q.After.ID = uuid.Max
	}
	return read(ctx, c.db, func(tx *pg.Tx) (Page[Message], error) {
		for {
			refs, err := q.search(ctx, tx)
			if err != nil {
				return Page[Message]{}, err
			}
			if len(refs.Items) == 0 {
				return Page[Message]{Items: []Message{}}, checkConsumer(ctx, tx, q.Filter.Consumer)
			}
			found, err := q.read(ctx, tx, refs.Items)
			if err != nil || len(found) > 0 {
				return Page[Message]{Items: found, More: refs.More}, err
			}
			q.After = refs.Items[len(refs.Items)-1]
		}
	})
}

func (q MessageQuery) search(ctx context.Context, tx *pg.Tx) (Page[Ref], error) {
	search, scan := adminsql.SearchOutbox, adminsql.ScanOutbox
	if q.Settled {
		search, scan = adminsql.SearchHistory, adminsql.ScanHistory
	}
	headers, err := wire.EncodeHeaders(q.Headers)
	if err != nil {
		return Page[Ref]{}, &UsageError{What: "header", Err: err}
	}
	args := q.Filter.args(q.Text, q.After.ID, q.After.Consumer, q.Limit+1, string(headers))
	refs, err := pg.SelectAllWithoutJIT[Ref](ctx, tx, search, args...)
	if err == nil && len(refs) <= q.Limit {
		refs, err = pg.SelectAllWithoutJIT[Ref](ctx, tx, scan, args...)
	}
	return newPage(refs, q.Limit), err
}

// read returns, in the order of refs, the messages that the query still matches.
func (q MessageQuery) read(ctx context.Context, tx *pg.Tx, refs []Ref) (found []Message, err error) {
	all, err := readMessages(ctx, tx, distinct(refs, func(r Ref) uuid.UUID { return r.ID }))
	byRef := map[Ref][]Message{}
	for _, m := range all {
		inState := q.Filter.State == "" || q.Filter.State == m.State || q.Filter.State == "unsettled" && m.Waiting == WaitHandler
		if inState && q.Settled == (m.Waiting == "") {
			byRef[m.Ref()] = append(byRef[m.Ref()], m)
		}
	}
	for _, ref := range slices.Compact(slices.Clone(refs)) {
		found = append(found, byRef[ref]...)
	}
	return found, err
}

// A Count is the number of messages in the outbox that match a filter.
type Count struct {
	Messages int `db:"messages"`
	// LastRow is the highest row among them, for [Plan.StopAt].
	LastRow int64 `db:"last_row"`
}

// Count reads the whole outbox, but is much quicker than [Client.Plan].
func (c *Client) Count(ctx context.Context, f Filter) (Count, error) {
	return read(ctx, c.db, func(tx *pg.Tx) (Count, error) {
		if err := cmp.Or(f.check(), checkConsumer(ctx, tx, f.Consumer)); err != nil {
			return Count{}, err
		}
		return countMessages(ctx, tx, f)
	})
}

func countMessages(ctx context.Context, tx *pg.Tx, f Filter) (Count, error) {
	rows, err := pg.SelectAllWithoutJIT[Count](ctx, tx, adminsql.CountMessages, f.args()...)
	if err != nil {
		return Count{}, err
	}
	return rows[0], nil
}
