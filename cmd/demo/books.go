package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

var errUnbalanced = errors.New("the books do not balance")

func (s *shop) checkBooks(ctx context.Context) error {
	l, err := s.readLedger(ctx)
	if err != nil {
		return err
	}
	for _, f := range audit(l, startingStock, s.accepted) {
		if f.holds {
			s.out.say("%s %s", s.out.paint(green, "✓"), f.text)
		} else {
			s.out.sayIn(red, "✗ %s", f.text)
			err = errUnbalanced
		}
	}
	if err == nil {
		s.out.sayIn(bold, "The books balance.")
	}
	return err
}

// A finding is one thing that must hold, with the figures found.
type finding struct {
	holds bool
	text  string
}

// audit checks the tables against the orders that reserve accepted.
func audit(l ledger, start int64, accepted map[uuid.UUID]order) []finding {
	var left, sold int64
	for _, row := range l.stock {
		left += row.Amount
	}
	soldByID := map[uuid.UUID]int64{}
	for _, row := range l.sales {
		sold += row.Amount
		soldByID[row.MessageID] = row.Amount
	}
	sign := "="
	if start != left+sold {
		sign = "≠"
	}
	twice := len(l.sales) - len(soldByID)
	return []finding{
		{start == left+sold, fmt.Sprintf("%d in stock at the start %s %d left + %d sold", start, sign, left, sold)},
		auditOrders(l, accepted, soldByID),
		{twice == 0, fmt.Sprintf("%d sales, %d recorded twice", len(l.sales), twice)},
		{len(l.messages) == 0, fmt.Sprintf("%d rows left in product_message", len(l.messages))},
	}
}

// auditOrders follows each order by itself, as totals can hide two mistakes
// that cancel out.
func auditOrders(l ledger, accepted map[uuid.UUID]order, soldByID map[uuid.UUID]int64) finding {
	verdicts := map[uuid.UUID]message.Verdict{}
	for _, row := range l.verdicts {
		verdicts[row.MessageID] = row.Verdict
	}
	var sold, rejected, wrong int
	for id, o := range accepted {
		blocked := o.Customer == blockedCustomer
		switch {
		case !blocked && verdicts[id] == message.Applied && soldByID[id] == o.Amount:
			sold++
		case blocked && verdicts[id] == message.Rejected && soldByID[id] == 0:
			rejected++
		default:
			wrong++
		}
	}
	return finding{wrong == 0, fmt.Sprintf("%d orders: %d sold, %d rejected, %d wrong", len(accepted), sold, rejected, wrong)}
}
