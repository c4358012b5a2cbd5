package main

import (
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
)

// rightBooks has two orders of one key: the first sold, the second rejected.
func rightBooks() books {
	sold, rejected, now := uuid.New(), uuid.New(), time.Now()
	return books{
		orders: []order{
			{id: sold, key: "k", Order: shopapp.Order{Product: "p1", Amount: 2}},
			{id: rejected, key: "k", Order: shopapp.Order{Product: "p2", Amount: 3}},
			{id: uuid.New(), key: "k", inDoubt: true},
		},
		stock: []tables.ProductStock{{Product: "p1", Amount: startingStock - 2}, {Product: "p2", Amount: startingStock}},
		sent: []sentRow{
			{ID: sold, Settled: true, Verdict: message.Applied, Product: "p1", Amount: 2, Customer: goodCustomer},
			{ID: rejected, Settled: true, Verdict: message.Rejected, Product: "p2", Amount: 3, Customer: blockedCustomer},
		},
		received: []receivedRow{
			{ID: sold, Verdict: message.Applied, Time: now},
			{ID: rejected, Verdict: message.Rejected, Time: now.Add(time.Second)},
		},
		sales: []tables.ProductSell{{MessageID: sold, Product: "p1", Amount: 2}},
	}
}

func TestTheAuditFindsEachMistake(t *testing.T) {
	t.Parallel()
	overtake := func(b *books) { b.received[0].Time = b.received[1].Time.Add(time.Second) }
	for name, c := range map[string]struct {
		spoil func(*books)
		want  stack.Harm
	}{
		"none":                   {func(*books) {}, ""},
		"a revoke overtakes":     {func(b *books) { overtake(b); b.sent[1].Revoked = true }, ""},
		"a message overtakes":    {overtake, stack.Disordered},
		"accepted and forgotten": {func(b *books) { b.orders[2].inDoubt = false }, stack.Lost},
		"settled unheard":        {func(b *books) { b.received = b.received[1:] }, stack.Lost},
		"applied and not sold":   {func(b *books) { b.sales = nil }, stack.Lost},
		"never restocked":        {func(b *books) { b.stock[1].Amount -= 3 }, stack.Lost},
		"restocked twice":        {func(b *books) { b.stock[1].Amount += 3 }, stack.Doubled},
		"sold twice":             {func(b *books) { b.sales = append(b.sales, b.sales[0]) }, stack.Doubled},
		"sold and rejected":      {func(b *books) { b.sales = append(b.sales, tables.ProductSell{MessageID: b.sent[1].ID}) }, stack.Doubled},
		"left in the outbox":     {func(b *books) { b.sent[0].Settled = false }, stack.Stuck},
		"two verdicts":           {func(b *books) { b.received[0].Verdict = message.Rejected }, stack.Mismatched},
		"a wrong amount":         {func(b *books) { b.sales[0].Amount++ }, stack.Mismatched},
		"sold though blocked":    {func(b *books) { b.sent[0].Customer = blockedCustomer }, stack.Mismatched},
		"rejected for no cause":  {func(b *books) { b.sent[1].Customer = goodCustomer }, stack.Mismatched},
	} {
		b := rightBooks()
		c.spoil(&b)
		got := b.audit()
		if len(got) != count(c.want != "") || slices.ContainsFunc(got, func(v stack.Violation) bool { return v.Harm != c.want }) {
			t.Errorf("%s: got %v, want only %q", name, got, c.want)
		}
	}
}
