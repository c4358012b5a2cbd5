package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

// The pauses make for about 100 orders a second while nothing is broken.
const (
	httpCallers, httpPause   = 8, 100 * time.Millisecond
	keyedCallers, keyedPause = 8, 600 * time.Millisecond
	slowCallers, slowPause   = 1, time.Second
)

func (s *shop) Drive(ctx context.Context, random *rand.Rand) {
	var callers sync.WaitGroup
	start := func(n int, pause time.Duration, place func(*caller, context.Context)) {
		for i := range n {
			c := &caller{shop: s, random: rand.New(rand.NewPCG(random.Uint64(), 0)), addrIndex: i, key: fmt.Sprint("key ", i)}
			callers.Go(func() {
				for !s.reachedTarget() && loop.Sleep(ctx, c.upTo(2*pause)) {
					place(c, ctx)
				}
			})
		}
	}
	start(httpCallers, httpPause, (*caller).orderOverHTTP)
	start(keyedCallers, keyedPause, (*caller).orderWithKey)
	if s.target == 0 {
		start(slowCallers, slowPause, (*caller).orderSlowSale)
	} else {
		start(slowCallers, bulkSlowPause, (*caller).orderSlowSale)
		start(bulkCallers, bulkPause, (*caller).orderInBulk)
	}
	callers.Wait()
}

// A caller places one order after another.
type caller struct {
	shop      *shop
	random    *rand.Rand
	addrIndex int    // Which reserve to call. It moves to the next whenever one fails.
	key       string // For orderWithKey. Its own, so that the order of the key is that of its commits.
}

func (c *caller) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *caller) upTo(d time.Duration) time.Duration { return time.Duration(c.random.Int64N(int64(d))) }

func (c *caller) randomOrder() order { return c.rarerOrder(1) }

// rarerOrder makes revokes, blocked customers and the shared product rarer by a factor.
func (c *caller) rarerOrder(factor int) order {
	o := order{revocable: c.oneIn(8 * factor)}
	o.Product, o.Amount, o.Customer = sharedProduct, 1+c.random.Int64N(9), new(int64(goodCustomer))
	if c.oneIn(10 * factor) {
		*o.Customer = blockedCustomer
	}
	if !c.oneIn(5 * factor) {
		if n := c.shop.taken.Add(1); n <= c.shop.products {
			o.Product = fmt.Sprintf("p%d", n)
		}
	}
	return o
}

func (c *caller) remember(orders ...order) {
	c.shop.mu.Lock()
	defer c.shop.mu.Unlock()
	c.shop.orders = append(c.shop.orders, orders...)
	for _, o := range orders {
		c.shop.accepted.Add(int64(count(!o.inDoubt)))
	}
}

// orderOverHTTP places an order, and may revoke it while it is on its way.
func (c *caller) orderOverHTTP(ctx context.Context) {
	o := c.randomOrder()
	id, accepted := c.post(ctx, o)
	if accepted && o.revocable && loop.Sleep(ctx, c.upTo(5*time.Millisecond)) {
		c.revoke(ctx, id)
	}
}

// orderSlowSale places an order, and revokes it once its handler is running. After a fixed
// wait, the revoke would replace a message that is late, and the handler would never run.
func (c *caller) orderSlowSale(ctx context.Context) {
	o := c.randomOrder()
	o.revocable = true
	*o.Customer = slowCustomer
	if id, accepted := c.post(ctx, o); accepted {
		c.shop.awaitSlowSale(ctx, id)
		c.revoke(ctx, id)
	}
}

// post asks under one Idempotency-Key until the order is accepted, or ctx ends.
func (c *caller) post(ctx context.Context, o order) (id uuid.UUID, accepted bool) {
	key := uuid.NewString()
	body := fmt.Sprintf(`{"product":%q,"amount":%d,"customer":%d}`, o.Product, o.Amount, *o.Customer)
	for o.id == uuid.Nil {
		o.id = c.request(ctx, http.MethodPost, "/orders", key, body)
		if o.id == uuid.Nil && !loop.Sleep(ctx, httpPause) {
			return uuid.Nil, false
		}
	}
	c.remember(o)
	return o.id, true
}

func (c *caller) revoke(ctx context.Context, id uuid.UUID) {
	c.request(ctx, http.MethodDelete, "/orders/"+id.String(), "", "")
}

// request returns the id in an answer of 202, and otherwise uuid.Nil.
func (c *caller) request(ctx context.Context, method, path, key, body string) uuid.UUID {
	wait := c.shop.longWait
	if c.oneIn(4) {
		wait = shortWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+c.shop.reserveAddrs[c.addrIndex%len(c.shop.reserveAddrs)]+path, strings.NewReader(body))
	if err != nil {
		return uuid.Nil
	}
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", key)
	}
	var answer struct{ ID uuid.UUID }
	resp, err := c.shop.client.Do(req)
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&answer)
	}
	if err != nil || resp.StatusCode != http.StatusAccepted {
		c.addrIndex++
		return uuid.Nil
	}
	return answer.ID
}

// orderWithKey commits up to three orders through the library, as reserve's own
// have no key. Those that are revocable get a deadline that they may just miss.
func (c *caller) orderWithKey(ctx context.Context) {
	// Without cancellation, a commit fails only with its server, and cannot take effect later.
	ctx = context.WithoutCancel(ctx)
	tx, err := c.shop.reserveDB.BeginTx(ctx, nil)
	if err != nil {
		return
	}
	defer tx.Rollback()
	orders := make([]order, 1+c.random.IntN(3))
	for i := range orders {
		o := c.randomOrder()
		o.key = c.key
		options := []outbox.Option{outbox.Key(o.key)}
		if o.revocable {
			options = append(options, outbox.Deadline(time.Now().Add(c.upTo(200*time.Millisecond))))
		}
		if tables.DeductStock(ctx, tx, map[string]int64{o.Product: o.Amount}) != nil {
			return
		}
		if o.id, err = c.shop.out.Send(ctx, tx, shopapp.Consumer, shopapp.ProductMessage.New(o.Order), options...); err != nil {
			return
		}
		orders[i] = o
	}
	c.commit(tx, orders)
}

// commit commits the orders in tx, and remembers them.
func (c *caller) commit(tx *sql.Tx, orders []order) {
	if tx.Commit() != nil {
		for i := range orders {
			orders[i].inDoubt = true
		}
	}
	c.remember(orders...)
}
