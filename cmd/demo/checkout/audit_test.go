package checkout

import (
	"testing"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
)

func TestTheAuditFindsEachMistake(t *testing.T) {
	t.Parallel()
	type books struct {
		*Books
		sold, undone *Order
	}
	entry := func(amount int64, status string) []Entry { return []Entry{{Amount: amount, Status: status}} }
	for name, c := range map[string]struct {
		spoil func(books)
		want  stack.Harm
	}{
		"none":                      {func(books) {}, ""},
		"accepted and forgotten":    {func(b books) { delete(b.Orders, "undone") }, stack.Lost},
		"known only to the others":  {func(b books) { b.undone.Status = "" }, stack.Lost},
		"never released":            {func(b books) { b.undone.Reservations[0].Status, b.InStock = "held", 5 }, stack.Lost},
		"never refunded":            {func(b books) { b.undone.Charges[0].Status = "charged" }, stack.Lost},
		"delivered and compensated": {func(b books) { b.undone.Deliveries = b.sold.Deliveries }, stack.Lost},
		"completed and refunded":    {func(b books) { b.sold.Charges[0].Status = "refunded" }, stack.Lost},
		"a cent short":              {func(b books) { b.sold.Charges[0].Amount-- }, stack.Lost},
		"charged twice":             {func(b books) { b.sold.Charges = append(b.sold.Charges, b.sold.Charges[0]) }, stack.Doubled},
		"a stuck saga":              {func(b books) { b.undone.Status = saga.Stuck }, stack.Stuck},
		"a message left":            {func(b books) { b.Unsettled++ }, stack.Stuck},
		"released twice":            {func(b books) { b.InStock += 3 }, stack.Mismatched},
		"sold on a bad card":        {func(b books) { b.sold.Card = "declined" }, stack.Mismatched},
		"refunded for no cause":     {func(b books) { b.undone.Address = "home" }, stack.Mismatched},
	} {
		sold := &Order{Request{"teapot", 2, "good", "home"}, saga.Completed, entry(0, ""), entry(2, "held"), entry(2400, "paid"), entry(2400, "charged")}
		undone := &Order{Request{"teapot", 3, "good", "nowhere"}, saga.Compensated, nil, entry(3, "released"), entry(3600, "refunded"), entry(3600, "refunded")}
		b := Books{Orders: map[string]*Order{"sold": sold, "undone": undone}, InStock: 8}
		c.spoil(books{&b, sold, undone})
		var harms stack.Harm
		for _, v := range b.Audit(10, []string{"sold", "undone"}) {
			harms += v.Harm
		}
		if harms != c.want {
			t.Errorf("%s: got %q, want %q", name, harms, c.want)
		}
	}
}
