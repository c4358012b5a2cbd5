package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"testing"
	"time"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/chaos/faults"
	"github.com/amends/amends/test/harness"
)

// A thievingGateway answers one order's refund, and keeps the money.
type thievingGateway struct {
	checkouts
	t      *testing.T
	victim string
}

func (g *thievingGateway) Open(ctx context.Context, w *faults.World, duration time.Duration) error {
	if err := g.checkouts.Open(ctx, w, duration); err != nil {
		return err
	}
	harness.Exec(g.t, g.Gateway.DB, `
		CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER keep BEFORE UPDATE ON charges FOR EACH ROW WHEN (OLD.key LIKE 'victim%') EXECUTE FUNCTION keep()`)
	// On a busy machine a reservation can time out, and then nothing is charged.
	testenv.Eventually(g.t, "an order is charged", func() bool {
		g.victim = fmt.Sprint("victim-", time.Now().UnixNano())
		harness.Must(g.t, checkout.Place(ctx, g.orderAddrs[0], g.victim, checkout.Request{Product: "teapot", Quantity: 1, Card: "good", Address: "nowhere"}))
		harness.Await(g.t, g.Order.DB, "compensated", `SELECT status FROM amends.sagas WHERE key = $1`, g.victim)
		return harness.Value[bool](g.t, g.Gateway.DB, `SELECT EXISTS (SELECT FROM charges WHERE status = 'charged')`)
	})
	return nil
}

func TestTheCheckoutCheckerFindsAKeptRefundAndNothingElse(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	work := &thievingGateway{checkouts: checkouts{Shop: checkout.Shop{Style: checkout.Orchestrated}}, t: t}
	report, err := faults.Run(t.Context(), faults.Config{
		Seed: 1, Duration: 3 * time.Second, Mode: message.Streams, Progress: log.New(t.Output(), "", 0),
		Bin: filepath.Dir(testenv.Build(t, "examples/checkout")),
	}, work)
	harness.Must(t, err)
	if t.Log("\n", report); len(report.Violations) != 1 || report.Violations[0].Subject != "order "+work.victim {
		t.Errorf("want one violation, of %s", work.victim)
	}
}
