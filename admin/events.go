package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

// tracedLines bounds what a trace reads of one saga's history.
const tracedLines = 100_000

// add notes an event about the same thing as subject.
func (s *service) add(subject Event, kind EventKind, at time.Time, format string, args ...any) {
	subject.Service, subject.Kind, subject.Time, subject.Text = s.name, kind, at.UTC(), fmt.Sprintf(format, args...)
	s.events = append(s.events, subject)
}

// readSagas adds the sagas' histories. The messages that those name become matches.
func (s *service) readSagas(ctx context.Context, tx *pg.Tx) error {
	now, err := tx.Now(ctx)
	if err != nil {
		return err
	}
	s.sagaSends = map[uuid.UUID]int{}
	subjects := map[string]Event{}
	for _, id := range distinct(s.matches, func(l adminsql.Match) int64 { return l.Saga }) {
		row, err := adminsql.SagaByID(ctx, tx, id)
		if err != nil {
			return err
		}
		lines, err := sagasql.SagaHistory(ctx, tx, id, tracedLines+1)
		if err != nil {
			return err
		}
		if len(lines) > tracedLines {
			lines = lines[len(lines)-tracedLines:]
			s.cut = append(s.cut, row.Name+" "+row.Key)
		}
		about, name := Event{Saga: row.Name, SagaKey: row.Key}, "Saga "+row.Name+" "+row.Key
		for _, l := range lines {
			step := about
			step.Message = l.Message
			s.matches = append(s.matches, adminsql.Match{Message: l.Message})
			if l.What == "sent" {
				s.sagaSends[l.Message] = len(s.events)
			}
			s.add(step, EventSaga, l.Time, "%s: %s", name, saga.Entry{Subject: l.Subject, What: l.What, Detail: l.Detail})
		}
		switch {
		case !saga.Status(row.Status).Finished():
			s.add(about, EventWaiting, now, "%s is %s, at %s.", name, row.Status, cmp.Or(row.State, "its start"))
		case len(lines) == 0:
			s.add(about, EventSaga, row.UpdateTime, "%s: %s. Its history has been purged.", name, row.Status)
		}
		subjects[sagaSubject(row.Name, row.Key)] = about
	}
	return s.readActions(ctx, tx, kindSaga, subjects)
}

// readMessages adds what this database knows of messages, as sender and as consumer.
func (s *service) readMessages(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) error {
	sent, err := readMessages(ctx, tx, ids)
	if err != nil {
		return err
	}
	received, err := adminsql.Receipts(ctx, tx, ids)
	if err != nil {
		return err
	}
	now, err := tx.Now(ctx)
	if err != nil {
		return err
	}
	// The statements have no order, and events with one time must keep theirs from page to page.
	slices.SortFunc(sent, func(a, b Message) int { return cmp.Compare(a.Row, b.Row) })
	slices.SortFunc(received, func(a, b adminsql.Receipt) int {
		return cmp.Or(bytes.Compare(a.ID[:], b.ID[:]), cmp.Compare(a.Consumer, b.Consumer))
	})
	s.sent = map[uuid.UUID]bool{}
	subjects := map[string]Event{}
	for _, m := range sent {
		s.addSent(m, now)
		s.sent[m.ID] = true
		subjects[m.ID.String()] = Event{Message: m.ID}
	}
	for _, r := range received {
		s.addReceived(r)
	}
	return s.readActions(ctx, tx, kindMessage, subjects)
}

func (s *service) addReceived(r adminsql.Receipt) {
	about := Event{Message: r.ID, Type: r.Type, Consumer: r.Consumer}
	// An event names its service already, which is usually named after the consumer.
	what := r.Type
	if r.Consumer != s.name {
		what += " as " + r.Consumer
	}
	if r.Call && !r.Decided.IsZero() {
		s.add(about, EventBegun, r.Received, "Began a call for %s.", what)
	}
	switch r.Verdict {
	case message.Applied:
		s.add(about, EventApplied, cmp.Or(r.Decided, r.Received), "Applied %s.", what)
	case message.Rejected:
		s.add(about, EventRejected, cmp.Or(r.Decided, r.Received), "Rejected %s: %s", what, r.Reason)
	default:
		s.add(about, EventBegun, r.Received, "Began a call for %s, which has no verdict yet.", what)
	}
}

const failedText = "%s had failed at least %s by now, last with: %s"

func (s *service) addSent(m Message, now time.Time) {
	about := Event{Message: m.ID, Type: m.Type, Consumer: m.Consumer}
	var key, reason string
	if m.Key != "" {
		key = ", with the key " + m.Key
	}
	if m.Reason != "" {
		reason = ": " + m.Reason
	}
	// A saga writes its history last, and its message must not seem to come before its cause.
	s.add(about, EventSent, m.Created, "Sent %s to %s%s.", m.Type, m.Consumer, key)
	if i, bySaga := s.sagaSends[m.ID]; bySaga {
		// The send takes the place of the saga's line. An event has a send for each consumer.
		last := len(s.events) - 1
		sent, line := &s.events[last], s.events[i]
		sent.Time, sent.Saga, sent.SagaKey = line.Time, line.Saga, line.SagaKey
		if line.Kind == EventSaga {
			s.events[i] = *sent
			s.events = s.events[:last]
		}
	}
	if m.consumerError != "" {
		failed := about
		failed.beforeVerdict = true
		s.add(failed, EventFailed, m.updated.Add(-time.Microsecond), failedText, m.Type, humanize.Plural(max(m.consumerFailures, 1), "time"), m.consumerError)
	}
	if m.Error != "" {
		// A retry forgets the count, and not the error.
		failures := m.Failures
		if m.consumerError == "" {
			failures += m.consumerFailures
		}
		failed := about
		failed.beforeVerdict = m.Waiting == "" && m.State == string(message.Applied) && m.consumerError == ""
		s.add(failed, EventFailed, m.updated, failedText, m.Type, humanize.Plural(max(failures, 1), "time"), m.Error)
	}
	if m.Waiting == "" {
		s.add(about, EventSettled, m.Settled, "Settled %s after %s, as %s%s.", m.Type, humanize.Plural(m.Attempt, "attempt"), m.State, reason)
	} else {
		s.add(about, EventWaiting, now, "%s to %s is %s%s. %s", m.Type, m.Consumer, m.State, reason, whyWaiting(m))
	}
}

// readActions adds what operators did to some subjects. Each comes with an event about it.
func (s *service) readActions(ctx context.Context, tx *pg.Tx, kind string, subjects map[string]Event) error {
	names := pq.StringArray(slices.Collect(maps.Keys(subjects)))
	records, err := pg.Collect(ctx, tx, (*Action).fields, adminsql.ListActionsOn, kind, names)
	for _, r := range records {
		text := r.Operator + " asked to " + r.Verb + " the " + r.Kind
		if r.Detail != "" {
			text += " (" + r.Detail + ")"
		}
		if r.Reason != "" {
			text += ": " + r.Reason
		}
		about := subjects[r.Subject]
		about.Consumer = r.Consumer
		s.add(about, EventOperator, r.Time, "%s.", text)
	}
	return err
}

// timeline returns all the events, before they are filtered and paged.
func (t *tracer) timeline() Trace {
	trace := Trace{Query: t.query.ID, CorrelationIDs: t.correlationIDs(), Events: []Event{}, Gaps: []Gap{}}
	for _, s := range t.services {
		trace.Events = append(trace.Events, s.events...)
		trace.Gaps = append(trace.Gaps, s.gaps(t.query.All)...)
		if !t.query.All && (s.tooMany || s.partial) {
			trace.Partial = true
		}
	}
	for i, e := range trace.Events {
		trace.Events[i].SentHere = t.services[0].sent[e.Message]
	}
	placeFailures(trace.Events)
	slices.SortStableFunc(trace.Events, compareEvents)
	if len(trace.Events) > 0 {
		trace.Start = trace.Events[0].Time
	}
	return trace
}

// compareEvents puts the waiting events last, in the order in which they were added. Their
// time is that of the query, so an order by time could change from one page to the next.
func compareEvents(a, b Event) int {
	switch {
	case a.Kind == EventWaiting && b.Kind == EventWaiting:
		return 0
	case a.Kind == EventWaiting:
		return 1
	case b.Kind == EventWaiting:
		return -1
	}
	return a.Time.Compare(b.Time)
}

func (s *service) gaps(all bool) (gaps []Gap) {
	gap := func(format string, args ...any) {
		gaps = append(gaps, Gap{s.name, fmt.Sprintf(format, args...)})
	}
	for _, name := range s.cut {
		gap("Only the latest %d lines of the history of saga %s are shown.", tracedLines, name)
	}
	switch {
	case s.err != nil:
		gap("Its database could not be read: %v", s.err)
	case s.tooMany && all:
		gap("More than %d messages and sagas match, and the rest are left out. `worker messages list --search` lists every message.", s.maxMatches)
	case s.tooMany:
		gap("More than %d messages and sagas match, and the rest are left out. `worker trace --all` takes up to %d.", s.maxMatches, allMatchLimit)
	case s.partial:
		gap("What finished before %s was not searched. `worker trace --all` does that.", humanize.Stamp(s.timeRange.From))
	}
	return gaps
}

// placeFailures moves a consumer's failures to just before its verdict. The sender
// keeps no time for them, only that of its row's last change. The error of a stored
// verdict is its handler's, which comes after the verdict, and so stays.
func placeFailures(events []Event) {
	verdicts := map[Ref]time.Time{}
	for _, e := range events {
		if e.Kind == EventApplied || e.Kind == EventRejected {
			verdicts[Ref{ID: e.Message, Consumer: e.Consumer}] = e.Time
		}
	}
	for i, e := range events {
		if at, decided := verdicts[Ref{ID: e.Message, Consumer: e.Consumer}]; e.beforeVerdict && decided && at.Before(e.Time) {
			events[i].Time = at.Add(-time.Microsecond)
		}
	}
}
