package main

import (
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
)

func TestTheAuditFindsEachKindOfMistake(t *testing.T) {
	t.Parallel()
	sold, rejected := uuid.New(), uuid.New()
	accepted := map[uuid.UUID]order{sold: {product, 2, goodCustomer}, rejected: {product, 2, blockedCustomer}}

	for name, c := range map[string]struct {
		spoil func(*ledger)
		want  []string
	}{
		"none": {spoil: func(*ledger) {}},
		"a missed restock": {
			func(l *ledger) { l.stock[0].Amount -= 2 },
			[]string{"10 in stock at the start ≠ 6 left + 2 sold"},
		},
		"a doubled sale": {
			func(l *ledger) { l.sales = append(l.sales, l.sales[0]) },
			[]string{"10 in stock at the start ≠ 8 left + 4 sold", "2 sales, 1 recorded twice"},
		},
		"two mistakes that cancel out": {
			func(l *ledger) { l.sales[0].MessageID = rejected },
			[]string{"2 orders: 0 sold, 0 rejected, 2 wrong"},
		},
		"an order with no verdict": {
			func(l *ledger) { l.verdicts = l.verdicts[:1] },
			[]string{"2 orders: 1 sold, 0 rejected, 1 wrong"},
		},
		"an unsettled row": {
			func(l *ledger) { l.messages = []tables.ProductMessage{{MessageID: sold}} },
			[]string{"1 rows left in product_message"},
		},
	} {
		l := ledger{
			stock:    []tables.ProductStock{{Product: product, Amount: 8}},
			verdicts: []tables.ProductMessageApply{{MessageID: sold, Verdict: message.Applied}, {MessageID: rejected, Verdict: message.Rejected}},
			sales:    []tables.ProductSell{{MessageID: sold, Product: product, Amount: 2}},
		}
		c.spoil(&l)
		var got []string
		for _, f := range audit(l, 10, accepted) {
			if !f.holds {
				got = append(got, f.text)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
	}
}
