package main

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestTheTripStoryEndsWithBalancedBooks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Build(t, "examples/trip")
	s := start(t, "trip", "--pause=0")
	for _, pattern := range []string{
		`seat\[1\] done`, `charge done`, `nothing is free at full hotel`, `agency is gone`, `agency is back`,
		`✓ 2 trips completed, 1 compensated`, `✓ 10 bookings held, \d cancelled, and 76000 cents`, `The books balance`,
	} {
		s.expect(pattern)
	}
	s.expectEnd(0)
}
