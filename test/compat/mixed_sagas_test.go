package compat

import (
	"fmt"
	"testing"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestTheFirstReleaseRunsSagasBesideThisOne(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	buildBothVersions(t, "checkout")
	for _, style := range []string{checkout.Orchestrated, checkout.Machine} {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			c := newMixedCheckout(t, firstRelease, style)

			// The new processes migrate as they start, while the old ones work.
			oldOrder := c.running["order"]
			c.placeEachKind(oldOrder)
			stopTraffic := startTraffic(t, func(int) { c.place(oldOrder) })
			var newProcesses []service
			for _, name := range []string{"order", "stock", "payment"} {
				newProcesses = append(newProcesses, c.sites[name].start("checkout", name))
				harness.Must(t, schema.Check(t.Context(), c.sites[name].db))
			}
			stopTraffic()
			c.placeEachKind(oldOrder)
			c.placeEachKind(newProcesses[0])
			c.checkBooks()
			for _, p := range newProcesses {
				p.stop()
			}

			c.handOver(current)
			c.handOver(firstRelease)
		})
	}
}

const teapots = 1_000_000

// A mixedCheckout is examples/checkout with services of any version.
type mixedCheckout struct {
	t        *testing.T
	shop     checkout.Shop
	sites    map[string]*site   // by service
	running  map[string]service // by service
	accepted []string
}

func newMixedCheckout(t *testing.T, v version, style string) *mixedCheckout {
	c := &mixedCheckout{t: t, shop: checkout.Shop{Style: style}, sites: map[string]*site{}, running: map[string]service{}}
	redis := testenv.Redis(t)
	_, err := c.shop.Open(func(name string, env ...string) (stack.Database, []string, error) {
		c.sites[name] = newSite(t, redis, env...)
		c.start(v, name)
		return stack.Database{DB: c.sites[name].db}, []string{c.running[name].Listen}, nil
	}, "CHECKOUT_STOCK_TIMEOUT=1h", "CHECKOUT_PATIENCE=1h") // The second is the first release's name.
	harness.Must(t, err)
	harness.Exec(t, c.shop.Stock.DB, `UPDATE stock SET quantity = $1`, teapots)
	return c
}

func (c *mixedCheckout) start(v version, name string) {
	c.running[name] = c.sites[name].as(v).start("checkout", name)
}

// handOver has the running order service begin sagas, which wait for payment.
// The order service of version v must then finish them, with the other version's
// stock service.
func (c *mixedCheckout) handOver(v version) {
	c.t.Logf("the %s version finishes the other's sagas", v)
	c.running["payment"].stop()
	c.placeEachKind(c.running["order"])
	harness.Await(c.t, c.shop.Stock.DB, len(c.accepted), `SELECT count(*) FROM reservations`)
	c.running["order"].stop()

	c.start(v, "order")
	c.start(v, "payment")
	c.checkBooks()

	c.running["stock"].stop()
	c.start(v, "stock")
}

// checkoutKinds are an order that completes, one that is declined, and one that
// is charged and then refunded.
var checkoutKinds = []checkout.Request{
	{Product: "teapot", Quantity: 1, Card: "good", Address: "home"},
	{Product: "teapot", Quantity: 2, Card: "declined", Address: "home"},
	{Product: "teapot", Quantity: 3, Card: "good", Address: "nowhere"},
}

func (c *mixedCheckout) placeEachKind(order service) {
	for range checkoutKinds {
		c.place(order)
	}
}

// place places an order of the next kind.
func (c *mixedCheckout) place(order service) {
	n := len(c.accepted)
	id := fmt.Sprint("order-", n)
	if err := checkout.Place(c.t.Context(), order.Listen, id, checkoutKinds[n%len(checkoutKinds)]); err != nil {
		c.t.Error(err)
	}
	c.accepted = append(c.accepted, id)
}

func (c *mixedCheckout) checkBooks() {
	t := c.t
	t.Helper()
	testenv.Eventually(t, "every saga ends", func() bool {
		n, err := c.shop.Backlog(t.Context())
		return err == nil && n == 0
	})
	books, err := c.shop.Read(t.Context())
	harness.Must(t, err)
	for _, violation := range books.Audit(teapots, c.accepted) {
		t.Errorf("%+v", violation)
	}
	totals := books.Totals()
	if min(totals.Completed, totals.Compensated, totals.Refunded) == 0 {
		t.Errorf("got %+v, want some orders of each kind", totals)
	}
	t.Logf("%+v", totals)
}
