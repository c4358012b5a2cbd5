package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/chaos/faults"
)

const (
	startingStock   = 10_000_000
	goodCustomer    = 7
	blockedCustomer = 13
	// sharedProduct is the row that orders contend for. Every other product is
	// ordered once, so that its stock tells what became of one message.
	sharedProduct = "shared"
	// productsPerSecond is more than the callers can order, other than in bulk.
	productsPerSecond = 200
	// shortWait is how long an impatient caller waits for an answer.
	shortWait = time.Second
)

// A shop is the orders workload: reserve, sell and worker, and their customers.
type shop struct {
	reserveDB, sellDB stack.Database
	reserveAddrs      []string // reserve's addresses
	client            *http.Client
	// longWait is how long most callers wait for an answer.
	longWait time.Duration
	// out only writes rows, which the programs relay.
	out *outbox.Outbox

	// target, unless it is zero, adds the bulk callers, and ends the work once so
	// many orders are accepted.
	target   int64
	accepted atomic.Int64

	products int64
	taken    atomic.Int64

	mu     sync.Mutex
	orders []order
}

// An order is what a caller knows of one that it placed.
type order struct {
	shopapp.Order
	id  uuid.UUID
	key string
	// revocable means that a revoke was asked for, or a deadline set.
	revocable bool
	// inDoubt means that its commit got no answer.
	inDoubt bool
}

func (s *shop) Open(ctx context.Context, w *faults.World, duration time.Duration) (err error) {
	if s.reserveDB, err = w.Database(ctx, "reserve"); err != nil {
		return err
	}
	if s.sellDB, err = w.Database(ctx, "sell"); err != nil {
		return err
	}
	logLevel := "AMENDS_LOG_LEVEL=info"
	if s.target > 0 {
		logLevel = "AMENDS_LOG_LEVEL=warn" // Not a line for each order.
		w.SetFrameOdds(bulkFrameOdds)
	}
	// Sooner than the default, so that resends race the frames that are only late.
	if s.reserveAddrs, err = w.Serve(ctx, "reserve", "serve", s.reserveDB, "AMENDS_RESEND_AFTER=1s", logLevel); err != nil {
		return err
	}
	if _, err = w.Serve(ctx, "sell", "serve", s.sellDB, logLevel); err != nil {
		return err
	}
	if _, err = w.Serve(ctx, "worker", "run", s.reserveDB, "AMENDS_RESEND_SCHEDULE=250ms"); err != nil {
		return err
	}
	s.out = outbox.New(s.reserveDB.DB, nil, outbox.Config{})
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: httpCallers}}
	s.longWait = shortWait
	if w.HasFailovers() {
		// Otherwise no caller would see what reserve answers to a commit that has
		// waited for the standby.
		s.longWait = 30 * time.Second
	}

	// Bulk orders whose commit fails use up products too.
	s.products = s.target + s.target/10 + int64(duration.Seconds()*productsPerSecond)
	if _, err = s.reserveDB.ExecContext(ctx, `
		INSERT INTO product_stock (product, amount)
		SELECT 'p' || n, $1::bigint FROM generate_series(1, $2::bigint) n UNION ALL SELECT $3, $1`,
		startingStock, s.products, sharedProduct); err != nil {
		return fmt.Errorf("fill the stock: %w", err)
	}
	if _, err = s.sellDB.ExecContext(ctx, `INSERT INTO blocked_customer (customer) VALUES ($1)`, blockedCustomer); err != nil {
		return fmt.Errorf("block a customer: %w", err)
	}
	return s.watchRarePaths(ctx)
}

func (s *shop) reachedTarget() bool { return s.target > 0 && s.accepted.Load() >= s.target }

func (s *shop) Backlog(ctx context.Context) (n int, err error) {
	err = s.reserveDB.QueryRowContext(ctx, `SELECT count(*) FROM amends.outbox`).Scan(&n)
	return n, err
}

func (s *shop) Check(ctx context.Context) ([]faults.Total, []stack.Violation, error) {
	b, err := s.readBooks(ctx)
	if err != nil {
		return nil, nil, err
	}
	return b.totals(), b.audit(), nil
}
