package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

// A trace has the latest tracedSteps lines of a saga's history, and as many actions on
// each subject. With All it has allTracedSteps.
const tracedSteps, allTracedSteps = 200, 100_000

// latest returns the lines that fit in the trace, of a list that is oldest first, and notes a cut.
func latest[T any](s *service, subject string, lines []T) []T {
	if len(lines) <= s.maxLines {
		return lines
	}
	s.cut = append(s.cut, subject)
	return lines[len(lines)-s.maxLines:]
}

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
	for _, id := range distinct(s.matches, func(l adminsql.Match) int64 { return l.Saga }) {
		row, err := adminsql.SagaByID(ctx, tx, id)
		if err != nil {
			return err
		}
		lines, err := sagasql.SagaHistory(ctx, tx, id, s.maxLines+1)
		if err != nil {
			return err
		}
		about, name := Event{Saga: row.Name, SagaKey: row.Key}, "Saga "+row.Name+" "+row.Key
		for _, l := range latest(s, "the history of saga "+row.Name+" "+row.Key, lines) {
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
		if err := s.readActions(ctx, tx, about, kindSaga, sagaSubject(row.Name, row.Key)); err != nil {
			return err
		}
	}
	return nil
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
	for _, m := range sent {
		s.addSent(m, now)
	}
	for _, r := range received {
		s.addReceived(r)
	}
	for _, id := range distinct(sent, func(m Message) uuid.UUID { return m.ID }) {
		if err := s.readActions(ctx, tx, Event{Message: id}, kindMessage, id.String()); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) addReceived(r adminsql.Receipt) {
	about := Event{Message: r.ID, Type: r.Type, Consumer: r.Consumer}
	// An event names its service already, which is usually named after the consumer.
	what := r.Type
	if r.Consumer != s.name {
		what += " as " + r.Consumer
	}
	if !r.Decided.IsZero() {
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
			s.events[i], s.events = *sent, s.events[:last]
		}
	}
	if m.consumerError != "" {
		failed := about
		failed.beforeVerdict = true
		s.add(failed, EventFailed, m.updated.Add(-time.Microsecond), failedText, m.Type, humanize.Plural(max(m.consumerFailures, 1), "time"), m.consumerError)
	}
	if m.Error != "" {
		// A retry forgets the count, and not the error.
		failed := about
		failed.beforeVerdict = m.Waiting == "" && m.State == string(message.Applied) && m.consumerError == ""
		s.add(failed, EventFailed, m.updated, failedText, m.Type, humanize.Plural(max(m.Failures, 1), "time"), m.Error)
	}
	if m.Waiting == "" {
		s.add(about, EventSettled, m.Settled, "Settled %s after %s, as %s%s.", m.Type, humanize.Plural(m.Attempt, "attempt"), m.State, reason)
	} else {
		s.add(about, EventWaiting, now, "%s to %s is %s%s. %s", m.Type, m.Consumer, m.State, reason, whyWaiting(m))
	}
}

func (s *service) readActions(ctx context.Context, tx *pg.Tx, about Event, kind, subject string) error {
	records, err := pg.Collect(ctx, tx, (*Action).fields, adminsql.ListActionsOn, kind, subject, s.maxLines+1)
	slices.Reverse(records)
	for _, r := range latest(s, "the actions on "+kind+" "+subject, records) {
		text := r.Operator + " asked to " + r.Verb + " the " + r.Kind
		if r.Detail != "" {
			text += " (" + r.Detail + ")"
		}
		about.Consumer = r.Consumer
		if r.Reason != "" {
			text += ": " + r.Reason
		}
		s.add(about, EventOperator, r.Time, "%s.", text)
	}
	return err
}

func (t *tracer) timeline() Trace {
	trace := Trace{Query: t.query.ID, CorrelationIDs: t.correlationIDs(), Events: []Event{}, Gaps: []Gap{}}
	for _, s := range t.services {
		gap := func(format string, args ...any) {
			trace.Gaps = append(trace.Gaps, Gap{s.name, fmt.Sprintf(format, args...)})
		}
		trace.Events = append(trace.Events, s.events...)
		for _, subject := range s.cut {
			gap("Only the latest %d lines of %s are shown. `worker trace --all` shows up to %d.", s.maxLines, subject, allTracedSteps)
		}
		switch {
		case s.err != nil:
			gap("Its database could not be read: %v", s.err)
		case s.tooMany:
			gap("More than %d messages and sagas match, and the rest are left out. Trace one message's id.", matchLimit)
		case s.partial:
			gap("What finished before %s was not searched. `worker trace --all` does that.", humanize.Stamp(s.timeRange.From))
		}
	}
	placeFailures(trace.Events)
	slices.SortStableFunc(trace.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return trace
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
