package main

import (
	"context"
	"log"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/chaos/faults"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

func run(t *testing.T, c faults.Config, work faults.Workload) faults.Report {
	t.Helper()
	testenv.Slow(t)
	c.Seed, c.Progress = 1, log.New(t.Output(), "", 0)
	for _, app := range []string{"reserve", "sell", "worker"} {
		c.Bin = filepath.Dir(testenv.Build(t, "cmd/"+app))
	}
	report, err := faults.Run(t.Context(), c, work)
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n", report)
	return report
}

func TestTheBooksAreRightAfterEveryKindOfFault(t *testing.T) {
	t.Parallel()
	report := run(t, faults.Config{Mode: message.Streams, Duration: 8 * time.Second}, new(shop))
	if len(report.Violations) > 0 || report.Totals[0].Count == 0 {
		t.Error("want some orders, and no violation")
	}
}

func TestARunEndsOnceItsOrdersAreAccepted(t *testing.T) {
	t.Parallel()
	const orders = 5000
	report := run(t, faults.Config{Mode: message.Streams, Duration: 2 * time.Minute}, &shop{target: orders})
	if len(report.Violations) > 0 || report.Totals[0].Count < orders || report.Seconds >= 120 {
		t.Errorf("want %d messages checked before the time limit, and no violation", orders)
	}
}

// A forgetfulShop has an inbox that takes every copy of a message for the first.
type forgetfulShop struct {
	shop
	t *testing.T
}

func (s *forgetfulShop) Open(ctx context.Context, w *faults.World, duration time.Duration) error {
	if err := s.shop.Open(ctx, w, duration); err != nil {
		return err
	}
	harness.Exec(s.t, s.sellDB.DB, `
		CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			DELETE FROM product_message_apply WHERE message_id = NEW.message_id;
			RETURN NEW;
		END $$;
		CREATE TRIGGER forget BEFORE INSERT ON product_message_apply FOR EACH ROW EXECUTE FUNCTION forget()`)
	// With pub/sub both replicas get every frame. But a stall can use up a short
	// run, so the first double sale is made before it.
	first := &caller{shop: &s.shop, random: rand.New(rand.NewPCG(1, 0)), key: "first"}
	testenv.Eventually(s.t, "an order is sold twice", func() bool {
		first.orderWithKey(ctx)
		return harness.Value[bool](s.t, s.sellDB.DB, `SELECT count(*) > count(DISTINCT message_id) FROM product_sell`)
	})
	return nil
}

func TestTheCheckerFailsWithoutDeduplication(t *testing.T) {
	t.Parallel()
	if report := run(t, faults.Config{Mode: message.PubSub, Duration: 3 * time.Second}, &forgetfulShop{t: t}); report.Count(stack.Doubled) == 0 {
		t.Error("the checker found nothing doubled")
	}
}

func TestWrongUseIsRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--duration", "0s"}, {"--duration", "2"}, {"--transport", "pigeon"}, {"--seed", "x"}, {"--interval", "0s"}, {"--orders=-1"}, {"trip", "--orders=1"}} {
		if status := runCommandLine(args); status != 2 {
			t.Errorf("%q exits with %d, want 2", args, status)
		}
	}
}
