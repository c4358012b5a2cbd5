package main

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestTheCheckoutStoryEndsWithBalancedBooks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Build(t, "examples/checkout")
	s := start(t, "checkout", "--pause=0")
	for _, pattern := range []string{
		`confirm done`, `gateway  2400 cents charged`,
		`the card was declined`, `stock    5 teapots released`,
		`order is gone`, `order is back`, `undo charge done`, `gateway  3600 cents refunded`,
		`✓ 3 orders: 1 completed, 2 compensated`, `✓ 100 in stock at the start = 98 left \+ 2 sold`, `The books balance`,
	} {
		s.expect(pattern)
	}
	s.expectEnd(0)
}
