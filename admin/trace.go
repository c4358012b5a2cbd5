package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	// searchRows is how much of a long history one statement searches.
	searchRows = 1_000_000
	// leadLimit bounds the messages and sagas that a search takes from one database.
	leadLimit = 200
)

// A TraceQuery says what to trace.
type TraceQuery struct {
	// ID is a message id, a correlation id, a key or a saga's key.
	ID string
	// All searches the whole of a long history, and not just its latest million.
	All bool
}

// A service is one database's part in a trace.
type service struct {
	peer
	source uuid.UUID
	// stretch is the latest part of its history.
	stretch adminsql.TimeRange
	leads   []adminsql.Lead
	// crowded and partial say why leads may be missing.
	crowded, partial bool
	// sagaSends are when its sagas noted the messages that they sent.
	sagaSends map[uuid.UUID]time.Time
	events    []Event
	err       error
}

type tracer struct {
	TraceQuery
	services []*service
}

// Trace follows an id through this database and the peers', along with all that
// shares a correlation id with it. A peer that fails is a Gap, and not an error.
func (d *Client) Trace(ctx context.Context, q TraceQuery) (Trace, error) {
	if err := wire.CheckName("id", strings.TrimSpace(q.ID)); err != nil {
		return Trace{}, &cli.UsageError{What: "trace", Err: err}
	}
	t := &tracer{TraceQuery: q, services: []*service{{peer: peer{Local, d.db}}}}
	for _, p := range d.peers {
		t.services = append(t.services, &service{peer: p})
	}
	t.each(ctx, func(s *service, tx *pg.Tx) (err error) {
		if s.source, err = outboxsql.Source(ctx, tx); err == nil {
			s.stretch, err = adminsql.HistoryTimeRange(ctx, tx, time.Time{}, searchRows)
		}
		return err
	})
	t.dropTwins()

	// What was pasted may have spaces round it, but so may a key.
	if t.gather(ctx, strings.TrimSpace(q.ID)); len(t.leads()) == 0 && q.ID != strings.TrimSpace(q.ID) {
		t.gather(ctx, q.ID)
	}
	t.each(ctx, func(s *service, tx *pg.Tx) error { return s.readSagas(ctx, tx) })
	ids := t.messages()
	t.each(ctx, func(s *service, tx *pg.Tx) error { return s.readMessages(ctx, tx, ids) })

	if err := cmp.Or(ctx.Err(), t.services[0].err); err != nil {
		return Trace{}, fmt.Errorf("trace: %w", err)
	}
	return t.timeline(), nil
}

// each runs work on all the services at once, except those that have failed.
func (t *tracer) each(ctx context.Context, work func(*service, *pg.Tx) error) {
	var group sync.WaitGroup
	for _, s := range t.services {
		if s.err == nil {
			group.Go(func() { s.err = view(ctx, s.db, func(tx *pg.Tx) error { return work(s, tx) }) })
		}
	}
	group.Wait()
}

// dropTwins keeps one name for a database that has several.
func (t *tracer) dropTwins() {
	seen := map[uuid.UUID]bool{}
	t.services = slices.DeleteFunc(t.services, func(s *service) bool {
		twin := s.err == nil && seen[s.source]
		seen[s.source] = true
		return twin
	})
}

// gather finds the leads: by index where it can, and then in at most two searches.
func (t *tracer) gather(ctx context.Context, text string) {
	id, err := uuid.Parse(text)
	message := uuid.NullUUID{UUID: id, Valid: err == nil}
	t.each(ctx, func(s *service, tx *pg.Tx) (err error) {
		s.leads, err = adminsql.LookUpLeads(ctx, tx, message, text)
		return err
	})
	first := adminsql.TraceQuery{CorrelationIDs: t.correlationIDs()}
	if len(t.messages()) == 0 {
		first.CorrelationIDs, first.Key = append(first.CorrelationIDs, text), text
	}
	t.search(ctx, first)
	t.search(ctx, adminsql.TraceQuery{
		CorrelationIDs: slices.DeleteFunc(t.correlationIDs(), func(id string) bool { return slices.Contains(first.CorrelationIDs, id) }),
	})
}

func (t *tracer) search(ctx context.Context, clues adminsql.TraceQuery) {
	if len(clues.CorrelationIDs) == 0 {
		return
	}
	clues.Limit = leadLimit + 1
	var sources []uuid.UUID
	for _, s := range t.services {
		if s.err == nil {
			sources = append(sources, s.source)
		}
	}
	t.each(ctx, func(s *service, tx *pg.Tx) error {
		return cmp.Or(s.searchSent(ctx, tx, clues, t.All), s.searchReceived(ctx, tx, clues, sources))
	})
}

func (s *service) searchSent(ctx context.Context, tx *pg.Tx, clues adminsql.TraceQuery, all bool) error {
	err := s.follow(adminsql.SearchUnfinished(ctx, tx, clues))
	for stretch := s.stretch; err == nil; stretch, err = adminsql.HistoryTimeRange(ctx, tx, stretch.From, searchRows) {
		if err := s.follow(adminsql.SearchFinished(ctx, tx, clues, stretch)); err != nil || stretch.From.IsZero() || s.crowded {
			return err
		}
		if s.partial = !all; s.partial {
			break
		}
	}
	return err
}

// searchReceived looks in the inbox for what came from senders that cannot be asked.
func (s *service) searchReceived(ctx context.Context, tx *pg.Tx, clues adminsql.TraceQuery, asked []uuid.UUID) error {
	inlets, err := inboxsql.Sources(ctx, tx)
	for _, in := range inlets {
		if err == nil && !slices.Contains(asked, in.Source) {
			err = s.follow(adminsql.SearchInbox(ctx, tx, clues, in, searchRows))
		}
	}
	return err
}

// follow takes in the leads of a search.
func (s *service) follow(leads []adminsql.Lead, err error) error {
	s.crowded = s.crowded || len(leads) > leadLimit
	for _, lead := range leads {
		switch {
		case slices.Contains(s.leads, lead):
		case len(s.leads) < leadLimit:
			s.leads = append(s.leads, lead)
		default:
			s.crowded = true
		}
	}
	return err
}

func (t *tracer) leads() (all []adminsql.Lead) {
	for _, s := range t.services {
		all = append(all, s.leads...)
	}
	return all
}

func (t *tracer) correlationIDs() []string {
	return distinct(t.leads(), func(l adminsql.Lead) string { return l.CorrelationID })
}

func (t *tracer) messages() []uuid.UUID {
	return distinct(t.leads(), func(l adminsql.Lead) uuid.UUID { return l.Message })
}
