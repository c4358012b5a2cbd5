package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	// searchRows is how much of a long history one statement searches.
	searchRows = 1_000_000
	// A search takes at most matchLimit messages and sagas from one database, or with All, allMatchLimit.
	matchLimit, allMatchLimit = 200, 5000
	// tracePageSize is larger than a list's, because a timeline is usually read whole.
	tracePageSize = 1000
)

// A TraceQuery says what to trace.
type TraceQuery struct {
	// ID is a message id or its shortened form, a correlation id, a key or a saga's key.
	ID string
	// All searches the whole of a long history, and not just its latest million, and
	// takes up to 5,000 messages and sagas from each database, and not just 200.
	All bool
	// Text keeps only the events that have it in their Service or Text, in any case.
	Text string
	// After is the Next of the previous page, if any. It counts events, so one that
	// happens between two pages can make the second repeat a line.
	After string
	// Limit is the size of the page. The default is 1,000.
	Limit int
}

func (q TraceQuery) maxMatches() int {
	if q.All {
		return allMatchLimit
	}
	return matchLimit
}

// skipped returns the number of events on the earlier pages.
func (q TraceQuery) skipped() (int, error) {
	n, err := strconv.Atoi(cmp.Or(q.After, "0"))
	if err != nil || n < 0 {
		return 0, errPlace
	}
	return n, nil
}

// A service is one database's part in a trace.
type service struct {
	peer
	source uuid.UUID
	// timeRange is the latest part of its history.
	timeRange adminsql.TimeRange
	matches   []adminsql.Match
	// tooMany is set if matches were dropped, and partial if older history was not searched.
	tooMany, partial bool
	// sagaSends are the places in events where its sagas sent messages.
	sagaSends map[uuid.UUID]int
	// maxMatches bounds what searches add to matches.
	maxMatches int
	// cut names the sagas whose histories were too long.
	cut []string
	// sent has the messages that it knows as their sender.
	sent   map[uuid.UUID]bool
	events []Event
	err    error
}

type tracer struct {
	query    TraceQuery
	services []*service
}

// Trace follows an id through this database and the peers', along with all that
// shares a correlation id with it. A peer that fails is a Gap, and not an error.
func (c *Client) Trace(ctx context.Context, q TraceQuery) (Trace, error) {
	if err := wire.CheckName("id", strings.TrimSpace(q.ID)); err != nil {
		return Trace{}, &UsageError{What: "trace", Err: err}
	}
	skipped, err := q.skipped()
	if err := cmp.Or(err, checkSearch(q.Text)); err != nil {
		return Trace{}, err
	}
	t := &tracer{query: q, services: []*service{{peer: peer{Local, c.db}}}}
	for _, p := range c.peers {
		t.services = append(t.services, &service{peer: p})
	}
	t.each(ctx, func(s *service, tx *pg.Tx) (err error) {
		s.maxMatches = q.maxMatches()
		if s.source, err = outboxsql.Source(ctx, tx); err == nil {
			s.timeRange, err = adminsql.HistoryTimeRange(ctx, tx, time.Time{}, searchRows)
		}
		return err
	})
	t.dropDuplicatePeers()

	// What was pasted may have spaces around it, but so may a key.
	t.gather(ctx, strings.TrimSpace(q.ID))
	if len(t.matches()) == 0 && q.ID != strings.TrimSpace(q.ID) {
		t.gather(ctx, q.ID)
	}
	if len(t.matches()) == 0 && t.services[0].err == nil {
		id, err := c.ExpandID(ctx, q.ID)
		if err != nil {
			return Trace{}, fmt.Errorf("trace: %w", err)
		}
		if id != uuid.Nil {
			t.gather(ctx, id.String())
		}
	}
	t.each(ctx, func(s *service, tx *pg.Tx) error { return s.readSagas(ctx, tx) })
	ids := t.messages()
	t.each(ctx, func(s *service, tx *pg.Tx) error { return s.readMessages(ctx, tx, ids) })

	if err := cmp.Or(ctx.Err(), t.services[0].err); err != nil {
		return Trace{}, fmt.Errorf("trace: %w", err)
	}
	trace := t.timeline()
	trace.keepMatching(q.Text)
	trace.keepPage(skipped, cmp.Or(max(q.Limit, 0), tracePageSize))
	return trace, nil
}

// each runs work on all the services at once, except those that have failed.
func (t *tracer) each(ctx context.Context, work func(*service, *pg.Tx) error) {
	var group sync.WaitGroup
	for _, s := range t.services {
		if s.err == nil {
			group.Go(func() { s.err = s.db.View(ctx, func(tx *pg.Tx) error { return work(s, tx) }) })
		}
	}
	group.Wait()
}

// dropDuplicatePeers keeps one name for a database that has several.
func (t *tracer) dropDuplicatePeers() {
	seen := map[uuid.UUID]bool{}
	t.services = slices.DeleteFunc(t.services, func(s *service) bool {
		twin := s.err == nil && seen[s.source]
		seen[s.source] = true
		return twin
	})
}

// gather finds the matches: by index where it can, and then in at most two searches.
func (t *tracer) gather(ctx context.Context, text string) {
	id, err := uuid.Parse(text)
	message := uuid.NullUUID{UUID: id, Valid: err == nil}
	t.each(ctx, func(s *service, tx *pg.Tx) (err error) {
		s.matches, err = adminsql.LookUpMatches(ctx, tx, message, text)
		return err
	})
	first := adminsql.TraceQuery{CorrelationIDs: t.correlationIDs()}
	if len(t.messages()) == 0 {
		first.CorrelationIDs = append(first.CorrelationIDs, text)
		first.Key = text
	}
	t.search(ctx, first)
	t.search(ctx, adminsql.TraceQuery{
		CorrelationIDs: slices.DeleteFunc(t.correlationIDs(), func(id string) bool { return slices.Contains(first.CorrelationIDs, id) }),
	})
}

func (t *tracer) search(ctx context.Context, query adminsql.TraceQuery) {
	if len(query.CorrelationIDs) == 0 {
		return
	}
	query.Limit = t.query.maxMatches() + 1
	var sources []uuid.UUID
	for _, s := range t.services {
		if s.err == nil {
			sources = append(sources, s.source)
		}
	}
	t.each(ctx, func(s *service, tx *pg.Tx) error {
		return cmp.Or(s.searchSent(ctx, tx, query, t.query.All), s.searchReceived(ctx, tx, query, sources))
	})
}

func (s *service) searchSent(ctx context.Context, tx *pg.Tx, query adminsql.TraceQuery, all bool) error {
	err := s.follow(adminsql.SearchUnfinished(ctx, tx, query))
	for timeRange := s.timeRange; err == nil; timeRange, err = adminsql.HistoryTimeRange(ctx, tx, timeRange.From, searchRows) {
		if err := s.follow(adminsql.SearchFinished(ctx, tx, query, timeRange)); err != nil || timeRange.From.IsZero() || s.tooMany {
			return err
		}
		if !all {
			s.partial = true
			break
		}
	}
	return err
}

// searchReceived looks in the inbox for what came from senders that cannot be asked.
func (s *service) searchReceived(ctx context.Context, tx *pg.Tx, query adminsql.TraceQuery, asked []uuid.UUID) error {
	sourceKeys, err := inboxsql.Sources(ctx, tx)
	for _, in := range sourceKeys {
		if err == nil && !slices.Contains(asked, in.Source) {
			err = s.follow(adminsql.SearchInbox(ctx, tx, query, in, searchRows))
		}
	}
	return err
}

// follow takes in the matches of a search.
func (s *service) follow(matches []adminsql.Match, err error) error {
	s.tooMany = s.tooMany || len(matches) > s.maxMatches
	for _, match := range matches {
		switch {
		case slices.Contains(s.matches, match):
		case len(s.matches) < s.maxMatches:
			s.matches = append(s.matches, match)
		default:
			s.tooMany = true
		}
	}
	return err
}

func (t *tracer) matches() (all []adminsql.Match) {
	for _, s := range t.services {
		all = append(all, s.matches...)
	}
	return all
}

func (t *tracer) correlationIDs() []string {
	return distinct(t.matches(), func(l adminsql.Match) string { return l.CorrelationID })
}

func (t *tracer) messages() []uuid.UUID {
	return distinct(t.matches(), func(l adminsql.Match) uuid.UUID { return l.Message })
}
