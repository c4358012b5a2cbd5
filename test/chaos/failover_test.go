package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/chaos/faults"
	"github.com/amends/amends/test/harness"
)

// A run lasts at least as long as one round of failovers takes.
var oneRound = faults.Config{Failover: true, Mode: message.PubSub, Duration: 30 * time.Second}

func TestTheBooksAreRightAfterEveryKindOfFailover(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	report := run(t, oneRound, new(shop))
	if len(report.Violations) > 0 || report.Totals[0].Count == 0 {
		t.Error("want some orders, and no violation")
	}
}

// An unreplicatedShop accepts orders without waiting for the standby.
type unreplicatedShop struct {
	shop
	t *testing.T
}

func (s *unreplicatedShop) Open(ctx context.Context, w *faults.World, duration time.Duration) error {
	if err := s.shop.Open(ctx, w, duration); err != nil {
		return err
	}
	harness.Exec(s.t, s.reserveDB.DB, `ALTER DATABASE reserve SET synchronous_commit = local`)
	s.reserveDB.SetMaxIdleConns(0) // Only new sessions have the setting.
	return nil
}

func TestTheCheckerFindsOrdersThatThePromotedStandbyLacks(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	report := run(t, oneRound, &unreplicatedShop{t: t})
	if !slices.ContainsFunc(report.Violations, func(v stack.Violation) bool {
		return v.Harm == stack.Lost && strings.Contains(v.Detail, "the sender has no record")
	}) {
		t.Error("the checker found no order that the sender has lost")
	}
}
