package checkout

import (
	"fmt"
	"maps"
	"slices"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
)

// Totals is what the books add up to.
type Totals struct {
	Completed, Compensated int
	// Refunded counts the charges that were made and given back.
	Refunded int
	// Sold is the teapots of completed orders, and Cents what the gateway holds.
	Sold, Cents int64
}

// Totals adds the books up.
func (b Books) Totals() (t Totals) {
	for _, o := range b.Orders {
		switch o.Status {
		case saga.Completed:
			t.Completed++
			t.Sold += o.Quantity
		case saga.Compensated:
			t.Compensated++
		default:
		}
		if sum(o.Charges, "refunded") > 0 {
			t.Refunded++
		}
		t.Cents += sum(o.Charges, "charged")
	}
	return t
}

// Audit checks the books against the starting stock and the ids of the accepted
// orders. It follows each order by itself, as totals can hide mistakes that
// cancel out.
func (b Books) Audit(stock int64, accepted []string) (violations []stack.Violation) {
	note := func(harm stack.Harm, subject, detail string) {
		if harm != "" {
			violations = append(violations, stack.Violation{Harm: harm, Subject: subject, Detail: detail})
		}
	}
	for _, id := range accepted {
		if b.Orders[id] == nil {
			note(stack.Lost, "order "+id, "accepted, but nobody has a record of it")
		}
	}
	var held int64
	for _, id := range slices.Sorted(maps.Keys(b.Orders)) {
		harm, detail := b.Orders[id].audit()
		note(harm, "order "+id, detail)
		held += sum(b.Orders[id].Reservations, "held")
	}
	if b.InStock+held != stock {
		note(stack.Mismatched, "the stock", fmt.Sprintf("%d at the start, but %d left and %d held", stock, b.InStock, held))
	}
	if b.Unsettled > 0 {
		note(stack.Stuck, "the outboxes", fmt.Sprintf("%d messages are left", b.Unsettled))
	}
	return violations
}

// effects are an order's effects in the four services. A completed one has them all,
// and a compensated one none.
type effects struct {
	Deliveries               int
	Held, Paid, CentsCharged int64
}

func (o *Order) audit() (stack.Harm, string) {
	got := effects{len(o.Deliveries), sum(o.Reservations, "held"), sum(o.Payments, "paid"), sum(o.Charges, "charged")}
	mustFail := o.Address == "nowhere" || slices.Contains([]string{"declined", "hangs", "loses-reply"}, o.Card)
	switch all := (effects{1, o.Quantity, o.Quantity * Price, o.Quantity * Price}); {
	case o.Status == "":
		return stack.Lost, "others have acted on it, but the order service has no record"
	case !o.Status.Finished():
		return stack.Stuck, "it is " + string(o.Status)
	case max(len(o.Deliveries), len(o.Reservations), len(o.Charges)) > 1:
		return stack.Doubled, fmt.Sprintf("%d deliveries, %d reservations and %d charges", len(o.Deliveries), len(o.Reservations), len(o.Charges))
	case o.Status == saga.Completed && got != all, o.Status == saga.Compensated && got != effects{}:
		return stack.Lost, fmt.Sprintf("%s, for %d teapots, with %+v", o.Status, o.Quantity, got)
	case o.Status == saga.Completed && mustFail:
		return stack.Mismatched, fmt.Sprintf("completed with the card %q and the address %q", o.Card, o.Address)
	// A valid order may fail only for a timeout, at stock or at the gateway.
	case !mustFail && sum(o.Payments, "declined")+sum(o.Payments, "refunded") > 0:
		return stack.Mismatched, "declined or refunded for no cause"
	}
	return "", ""
}
