package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/tables"
)

// consoleSettings say what the console shows of a demo that is kept running.
type consoleSettings struct {
	db    stack.Database
	peers []string // as name=url
	// placeOrder, if set, places the nth background order, and returns how long to wait before the
	// next.
	placeOrder func(ctx context.Context, n int) (time.Duration, error)
}

// showConsole starts a worker for the console, and keeps traffic coming until ctx ends.
func (s *stage) showConsole(ctx context.Context) error {
	token := rand.Text()
	worker, err := s.serve("worker", "run", s.console.db, "AMENDS_CONSOLE_TOKEN="+token, "AMENDS_PEERS="+strings.Join(s.console.peers, " "))
	if err == nil {
		err = worker.WaitReady(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return fmt.Errorf("start the console: %w", err)
	}
	s.out.verbatim(fmt.Sprintf("\n# The console: http://%s/\n# Its token:   %s\n", worker.Listen, token))
	for n := 0; s.console.placeOrder != nil && ctx.Err() == nil; n++ {
		// The reader is invited to kill things, so a failed order is ignored.
		rest, _ := s.console.placeOrder(ctx, n)
		_ = sleep(ctx, rest)
	}
	<-ctx.Done()
	return nil
}

// backgroundOrder orders saucers, so that the teapots' stock changes only by the reader's
// orders. Its pace rises and falls, and one order in twelve is rejected.
func (s *shop) backgroundOrder(ctx context.Context, n int) (rest time.Duration, err error) {
	const saucer = "saucer"
	if n == 0 {
		err = tables.SetStock(ctx, s.reserveDB, saucer, 100_000_000)
	}
	o := order{saucer, int64(1 + n%3), int64(100 + n%50)}
	if n%12 == 11 {
		o.Customer = blockedCustomer
	}
	if err == nil {
		_, err = s.place(ctx, o)
	}
	return time.Duration(100+max(n%200-100, 100-n%200)*4) * time.Millisecond, err
}

// backgroundOrder starts a saga. Some are declined, and some have to be refunded. Now and then
// it replaces the teapots that were sold.
func (c *checkoutDemo) backgroundOrder(ctx context.Context, n int) (time.Duration, error) {
	r := checkout.Request{Product: "teapot", Quantity: 1, Card: "good", Address: "home"}
	if n%50 == 49 {
		if _, err := c.shop.Stock.ExecContext(ctx, `UPDATE stock SET quantity = quantity + 25`); err != nil {
			return time.Second, err
		}
	}
	switch n % 4 {
	case 1:
		r.Card = "declined"
	case 3:
		r.Address = "nowhere"
	}
	return 2 * time.Second, checkout.Place(ctx, c.services["order"].Listen, fmt.Sprint("V", n+1), r)
}
