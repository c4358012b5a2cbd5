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

// tracedSteps bounds the lines of one saga's history in a trace.
const tracedSteps = 200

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
	s.sagaSends = map[uuid.UUID]time.Time{}
	for _, id := range distinct(s.matches, func(l adminsql.Match) int64 { return l.Saga }) {
		row, err := adminsql.SagaByID(ctx, tx, id)
		if err != nil {
			return err
		}
		lines, err := sagasql.SagaHistory(ctx, tx, id, tracedSteps)
		if err != nil {
			return err
		}
		about, name := Event{Saga: row.Name, SagaKey: row.Key}, "Saga "+row.Name+" "+row.Key
		for _, l := range lines {
			step := about
			step.Message = l.Message
			s.add(step, EventSaga, l.Time, "%s: %s", name, saga.Entry{Subject: l.Subject, What: l.What, Detail: l.Detail})
			s.matches = append(s.matches, adminsql.Match{Message: l.Message})
			if l.What == "sent" {
				s.sagaSends[l.Message] = l.Time
			}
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
		about := Event{Message: r.ID, Type: r.Type, Consumer: r.Consumer}
		switch r.Verdict {
		case message.Applied:
			s.add(about, EventApplied, r.Received, "%s applied %s.", r.Consumer, r.Type)
		case message.Rejected:
			s.add(about, EventRejected, r.Received, "%s rejected %s: %s", r.Consumer, r.Type, r.Reason)
		default:
			s.add(about, EventBegun, r.Received, "%s began a call for %s, which has no verdict yet.", r.Consumer, r.Type)
		}
	}
	for _, id := range distinct(sent, func(m Message) uuid.UUID { return m.ID }) {
		if err := s.readActions(ctx, tx, Event{Message: id}, kindMessage, id.String()); err != nil {
			return err
		}
	}
	return nil
}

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
	s.add(about, EventSent, cmp.Or(s.sagaSends[m.ID], m.Created), "Sent %s to %s%s.", m.Type, m.Consumer, key)
	if m.Error != "" {
		// A retry forgets the count, and not the error.
		s.add(about, EventFailed, m.updated, "%s had failed at least %s by now, last with: %s", m.Type, humanize.Plural(max(m.Failures, 1), "time"), m.Error)
	}
	if m.Waiting == "" {
		s.add(about, EventSettled, m.Settled, "Settled %s after %s, as %s%s.", m.Type, humanize.Plural(m.Attempt, "attempt"), m.State, reason)
	} else {
		s.add(about, EventWaiting, now, "%s to %s is %s%s. %s", m.Type, m.Consumer, m.State, reason, whyWaiting(m))
	}
}

func (s *service) readActions(ctx context.Context, tx *pg.Tx, about Event, kind, subject string) error {
	records, err := actionsOn(ctx, tx, kind, subject)
	for _, r := range records {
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

// placeFailures moves a message's failures to before its verdict. The sender keeps
// no time for them, only that of its row's last change. The error of a stored
// verdict is its handler's, which comes after, so only those of applied, settled ones move.
func placeFailures(events []Event) {
	verdicts, settled := map[Ref]time.Time{}, map[Ref]bool{}
	for _, e := range events {
		switch ref := (Ref{ID: e.Message, Consumer: e.Consumer}); e.Kind {
		case EventApplied:
			verdicts[ref] = e.Time
		case EventSettled:
			settled[ref] = true
		}
	}
	for i, e := range events {
		ref := Ref{ID: e.Message, Consumer: e.Consumer}
		if at, decided := verdicts[ref]; e.Kind == EventFailed && settled[ref] && decided && at.Before(e.Time) {
			events[i].Time = at.Add(-time.Microsecond)
		}
	}
}
