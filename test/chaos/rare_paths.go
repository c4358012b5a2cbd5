package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/test/chaos/faults"
)

// Triggers count the rare paths, so the programs run unchanged and a kill loses no count.

// slowCustomer's sales take slowSaleTime, which is enough for a revoke to be committed,
// found by a poll and published.
const (
	slowCustomer = 99
	slowSaleTime = 500 * time.Millisecond
)

// recordUpdates notes in the table rare_path each message whose row in table is
// updated in a way that meets the condition.
func recordUpdates(ctx context.Context, db stack.Database, table, condition string) error {
	_, err := db.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE rare_path (message_id uuid NOT NULL);
		CREATE FUNCTION record_path() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO public.rare_path VALUES (NEW.message_id);
			RETURN NULL;
		END $$;
		CREATE TRIGGER record_path AFTER UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION record_path()`, table, condition))
	return err
}

func countRecorded(ctx context.Context, db stack.Database) (n int, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(DISTINCT message_id) FROM rare_path`).Scan(&n)
	return n, err
}

func (s *shop) watchRarePaths(ctx context.Context) error {
	_, err := s.sellDB.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE slow_sale (message_id uuid NOT NULL, start_time timestamptz NOT NULL, end_time timestamptz NOT NULL);
		CREATE FUNCTION sell_slowly() RETURNS trigger LANGUAGE plpgsql AS $$
		DECLARE
			started timestamptz := clock_timestamp();
		BEGIN
			PERFORM pg_advisory_xact_lock_shared(hashtext(NEW.message_id::text));
			PERFORM pg_sleep(%g);
			INSERT INTO public.slow_sale VALUES (NEW.message_id, started, clock_timestamp());
			RETURN NULL;
		END $$;
		CREATE TRIGGER sell_slowly AFTER INSERT ON product_sell FOR EACH ROW WHEN (NEW.customer = %d) EXECUTE FUNCTION sell_slowly()`,
		slowSaleTime.Seconds(), slowCustomer))
	return errors.Join(err, recordUpdates(ctx, s.reserveDB, "amends.outbox", "NEW.parked_behind IS NOT NULL"))
}

// awaitSlowSale waits until an order's slow sale has begun, or ctx ends. A sale in
// progress shows by its lock, and one that is over by its row.
func (s *shop) awaitSlowSale(ctx context.Context, id uuid.UUID) {
	for loop.Sleep(ctx, 25*time.Millisecond) {
		var begun bool
		err := s.sellDB.QueryRowContext(ctx, `
			SELECT NOT pg_try_advisory_xact_lock(hashtext($1::uuid::text)) OR EXISTS (SELECT FROM slow_sale WHERE message_id = $1)`, id).Scan(&begun)
		if err == nil && begun {
			return
		}
	}
}

func (s *shop) RarePaths(ctx context.Context, traffic *faults.Traffic) ([]faults.Total, error) {
	parked, errParked := countRecorded(ctx, s.reserveDB)
	sales, errSales := list[struct {
		ID           uuid.UUID
		Began, Ended time.Time
	}](ctx, s.sellDB.DB, `SELECT message_id AS id, start_time AS began, end_time AS ended FROM slow_sale`)
	revoked := 0
	for _, sale := range sales {
		if traffic.RevokedBetween(sale.ID, sale.Began, sale.Ended) {
			revoked++
		}
	}
	return []faults.Total{{Name: "parked", Count: parked}, {Name: "revoked during a handler", Count: revoked}}, errors.Join(errParked, errSales)
}

// watchRarePaths records each call that gets a new lease while it still has an old one.
// A call that ends with no verdict gives its lease up, and so is not counted.
func (c *checkouts) watchRarePaths(ctx context.Context) error {
	return recordUpdates(ctx, c.Payment, "amends.inbox", "OLD.lease_time IS NOT NULL AND NEW.timeout_time <> OLD.timeout_time")
}

func (c *checkouts) RarePaths(ctx context.Context, _ *faults.Traffic) ([]faults.Total, error) {
	takenOver, err := countRecorded(ctx, c.Payment)
	return []faults.Total{{Name: "taken over", Count: takenOver}}, err
}
