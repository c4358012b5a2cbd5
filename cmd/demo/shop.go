package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/tables"
)

const (
	product         = "teapot"
	startingStock   = 5000
	goodCustomer    = 7
	blockedCustomer = 13
	// callers is how many orders may be on their way at once.
	callers = 8
)

// A shop is a running reserve, sell and worker, with their two databases.
type shop struct {
	*stage
	reserveDB, sellDB     stack.Database
	reserve, sell, worker *servers.Process
	client                *http.Client
	// shown is the tables as the reader last saw them.
	shown ledger

	mu       sync.Mutex
	accepted map[uuid.UUID]order
}

// An order is the body of POST /orders.
type order struct {
	Product  string `json:"product"`
	Amount   int64  `json:"amount"`
	Customer int64  `json:"customer"`
}

func openShop(ctx context.Context, st *stage) (s *shop, err error) {
	s = &shop{
		stage:    st,
		client:   &http.Client{Timeout: waitTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: callers}},
		accepted: map[uuid.UUID]order{},
	}
	if s.reserveDB, err = s.createDatabase(ctx, "reserve"); err != nil {
		return nil, err
	}
	if s.sellDB, err = s.createDatabase(ctx, "sell"); err != nil {
		return nil, err
	}
	if err := s.startApps(ctx); err != nil {
		return nil, err
	}
	if err := s.pair(ctx); err != nil {
		return nil, fmt.Errorf("pair reserve with sell: %w", err)
	}
	if err := tables.SetStock(ctx, s.reserveDB, product, startingStock); err != nil {
		return nil, err
	}
	if _, err := s.sellDB.ExecContext(ctx, `INSERT INTO blocked_customer (customer) VALUES ($1)`, blockedCustomer); err != nil {
		return nil, fmt.Errorf("block a customer: %w", err)
	}
	s.out.say("There are %d %ss in stock, and sell has blocked customer %d", startingStock, product, blockedCustomer)
	s.instructions = s.thingsToTry
	s.console = consoleSettings{s.reserveDB, []string{"sell=" + s.sellDB.URL}, s.backgroundOrder}
	s.shown, err = s.readLedger(ctx)
	return s, err
}

func (s *shop) startApps(ctx context.Context) (err error) {
	// Sooner than the default, to keep the story moving.
	if s.reserve, err = s.serve("reserve", "serve", s.reserveDB, "AMENDS_RESEND_AFTER=2s"); err != nil {
		return err
	}
	if s.sell, err = s.serve("sell", "serve", s.sellDB); err != nil {
		return err
	}
	// The worker learns its channels from what reserve declares.
	if err := s.reserve.WaitReady(ctx); err != nil {
		return err
	}
	if s.worker, err = s.serve("worker", "run", s.reserveDB, "AMENDS_RESEND_SCHEDULE=500ms"); err != nil {
		return err
	}
	if err := errors.Join(s.sell.WaitReady(ctx), s.worker.WaitReady(ctx)); err != nil {
		return err
	}
	s.out.say("reserve (pid %d) takes orders and keeps the stock", s.reserve.PID())
	s.out.say("sell (pid %d) records sales, in a database of its own", s.sell.PID())
	s.out.say("worker (pid %d) resends whatever goes unanswered", s.worker.PID())
	return nil
}

// pair does what the first order would do, if the story did not pause sell for it.
func (s *shop) pair(ctx context.Context) error {
	var identity uuid.UUID
	if err := s.sellDB.QueryRowContext(ctx, `SELECT source FROM amends.identity`).Scan(&identity); err != nil {
		return err
	}
	_, err := s.reserveDB.ExecContext(ctx, `UPDATE amends.consumers SET paired_with = $1`, identity)
	return err
}

// place sends an order to reserve, and remembers it for the books.
func (s *shop) place(ctx context.Context, o order) (uuid.UUID, error) {
	body, err := json.Marshal(o)
	if err != nil {
		return uuid.Nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.reserve.Listen+"/orders", bytes.NewReader(body))
	if err != nil {
		return uuid.Nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	// With a key, net/http repeats a request whose idle connection reserve has just closed.
	req.Header.Set("Idempotency-Key", uuid.NewString())
	resp, err := s.client.Do(req)
	if err != nil {
		return uuid.Nil, fmt.Errorf("place an order: %w", err)
	}
	defer resp.Body.Close()
	var answer struct {
		ID     uuid.UUID `json:"id"`
		Detail string    `json:"detail"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return uuid.Nil, fmt.Errorf("place an order: reserve answered %s: %w", resp.Status, err)
	}
	if resp.StatusCode != http.StatusAccepted {
		return uuid.Nil, fmt.Errorf("place an order: reserve answered %s: %s", resp.Status, answer.Detail)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accepted[answer.ID] = o
	return answer.ID, nil
}

// orderCounts counts orders by how far they have come.
type orderCounts struct{ settled, waiting int }

func (s *shop) countOrders(ctx context.Context) (t orderCounts, err error) {
	err = s.reserveDB.QueryRowContext(ctx,
		`SELECT (SELECT count(*) FROM amends.history), (SELECT count(*) FROM product_message)`).Scan(&t.settled, &t.waiting)
	if err != nil {
		return t, fmt.Errorf("count the orders: %w", err)
	}
	return t, nil
}
