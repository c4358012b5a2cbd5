package main

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
)

// A messageRecords is every record of one message.
type messageRecords struct {
	// order is nil if the run ended before its caller had an answer.
	order    *order
	sent     []sentRow
	received []receivedRow
	sales    []tables.ProductSell
}

// An auditor collects violations.
type auditor struct {
	ids        []uuid.UUID
	records    map[uuid.UUID]*messageRecords
	violations []stack.Violation
}

func (a *auditor) recordsOf(id uuid.UUID) *messageRecords {
	if a.records[id] == nil {
		a.ids, a.records[id] = append(a.ids, id), new(messageRecords)
	}
	return a.records[id]
}

func (a *auditor) note(harm stack.Harm, subject, format string, args ...any) {
	a.violations = append(a.violations, stack.Violation{Harm: harm, Subject: subject, Detail: fmt.Sprintf(format, args...)})
}

// audit follows each message by itself, as totals can hide mistakes that cancel out.
func (b books) audit() []stack.Violation {
	a := &auditor{records: map[uuid.UUID]*messageRecords{}}
	for _, o := range b.orders {
		a.recordsOf(o.id).order = &o
	}
	for _, row := range b.sent {
		a.recordsOf(row.ID).sent = append(a.recordsOf(row.ID).sent, row)
	}
	for _, row := range b.received {
		a.recordsOf(row.ID).received = append(a.recordsOf(row.ID).received, row)
	}
	for _, row := range b.sales {
		a.recordsOf(row.MessageID).sales = append(a.recordsOf(row.MessageID).sales, row)
	}
	for _, id := range a.ids {
		if f := a.records[id]; a.checkRecords(id.String(), f) {
			a.checkVerdict(id.String(), f)
		}
	}
	a.checkStock(b)
	a.checkKeys(b.orders)
	return a.violations
}

// checkRecords reports whether the message is settled, with one row on each side.
func (a *auditor) checkRecords(id string, f *messageRecords) bool {
	switch {
	case len(f.sent) > 1 || len(f.received) > 1 || len(f.sales) > 1:
		a.note(stack.Doubled, id, "%d rows at the sender, %d verdicts and %d sales", len(f.sent), len(f.received), len(f.sales))
	case len(f.sent)+len(f.received)+len(f.sales) == 0 && f.order.inDoubt:
		// Its commit did not happen.
	case len(f.sent) == 0:
		accepted := f.order != nil && !f.order.inDoubt
		a.note(stack.Lost, id, "the sender has no record of it (accepted: %t, sold: %t)", accepted, len(f.sales) > 0)
	case !f.sent[0].Settled:
		a.note(stack.Stuck, id, "still in the outbox, %s, after %d attempts", f.sent[0].Verdict, f.sent[0].Attempts)
	case len(f.received) == 0:
		a.note(stack.Lost, id, "settled as %s, but the consumer has no verdict", f.sent[0].Verdict)
	default:
		return true
	}
	return false
}

func (a *auditor) checkVerdict(id string, f *messageRecords) {
	sent, received := f.sent[0], f.received[0]
	applied, blocked := sent.Verdict == message.Applied, sent.Customer == blockedCustomer
	switch {
	case sent.Verdict != received.Verdict || sent.Reason != received.Reason:
		a.note(stack.Mismatched, id, "%s %q at the sender, %s %q at the consumer", sent.Verdict, sent.Reason, received.Verdict, received.Reason)
	case applied && len(f.sales) == 0:
		a.note(stack.Lost, id, "applied, but not sold")
	case !applied && len(f.sales) > 0:
		a.note(stack.Doubled, id, "both sold and rejected")
	case applied && (f.sales[0].Product != sent.Product || f.sales[0].Amount != sent.Amount):
		a.note(stack.Mismatched, id, "%d of %s ordered, %d of %s sold", sent.Amount, sent.Product, f.sales[0].Amount, f.sales[0].Product)
	case applied && blocked:
		a.note(stack.Mismatched, id, "sold to a blocked customer")
	case f.order != nil && (f.order.Product != sent.Product || f.order.Amount != sent.Amount):
		a.note(stack.Mismatched, id, "%d of %s ordered, %d of %s sent", f.order.Amount, f.order.Product, sent.Amount, sent.Product)
	case !applied && !blocked && (f.order == nil || !f.order.revocable):
		a.note(stack.Mismatched, id, "rejected for no cause: %q", sent.Reason)
	}
}

// checkStock finds orders that were restocked never or twice, or placed twice.
func (a *auditor) checkStock(b books) {
	taken, messages := map[string]int64{}, map[string]int{}
	for _, row := range b.sent {
		messages[row.Product]++
		if !row.Settled || row.Verdict == message.Applied {
			taken[row.Product] += row.Amount
		}
	}
	for _, row := range b.stock {
		subject := "product " + row.Product
		switch excess := row.Amount - (startingStock - taken[row.Product]); {
		case row.Product != sharedProduct && messages[row.Product] > 1:
			a.note(stack.Doubled, subject, "one order became %d messages", messages[row.Product])
		case excess < 0:
			a.note(stack.Lost, subject, "%d neither sold nor restocked", -excess)
		case excess > 0:
			a.note(stack.Doubled, subject, "%d too many in stock", excess)
		}
	}
}

// checkKeys checks each key's order by the consumer's clock. Only a revoke may overtake.
func (a *auditor) checkKeys(orders []order) {
	latest := map[string]time.Time{}
	for _, o := range orders {
		f := a.records[o.id]
		if o.key == "" || len(f.sent) == 0 || len(f.received) == 0 {
			continue
		}
		received := f.received[0]
		switch {
		case received.Time.After(latest[o.key]):
			latest[o.key] = received.Time
		case !f.sent[0].Revoked || received.Verdict == message.Applied:
			a.note(stack.Disordered, o.id.String(), "decided %s before an earlier message of %s", latest[o.key].Sub(received.Time), o.key)
		}
	}
}
