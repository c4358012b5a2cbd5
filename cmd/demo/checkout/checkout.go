// Package checkout drives examples/checkout from outside and checks its books,
// for the demo and for chaos.
package checkout

import (
	"context"

	"github.com/amends/amends/internal/stack"
)

// The example's styles.
const (
	Orchestrated  = "orchestrated"
	Machine       = "machine"
	Choreographed = "choreographed"
)

// Price is that of a teapot, in cents.
const Price = 1200

// A Shop is the example's databases.
type Shop struct {
	Style                          string
	Order, Stock, Payment, Gateway stack.Database
}

// A Starter starts a service on a new database, and returns where it listens
// once it is ready.
type Starter func(service string, env ...string) (db stack.Database, addrs []string, err error)

// Open starts the four services, and returns the addresses that take orders.
func (s *Shop) Open(start Starter, orderEnv ...string) (addrs []string, err error) {
	style := "CHECKOUT_STYLE=" + s.Style
	var gateways []string
	if s.Gateway, gateways, err = start("gateway"); err != nil {
		return nil, err
	}
	if s.Payment, _, err = start("payment", style, "CHECKOUT_GATEWAY="+gateways[0]); err != nil {
		return nil, err
	}
	if s.Stock, _, err = start("stock", style); err != nil {
		return nil, err
	}
	s.Order, addrs, err = start("order", append(orderEnv, style)...)
	return addrs, err
}

// A Request is the body of an order.
type Request struct {
	Product  string `json:"product"`
	Quantity int64  `json:"quantity"`
	Card     string `json:"card"`
	Address  string `json:"address"`
}

// Place returns nil once the order service at addr has accepted the order.
func Place(ctx context.Context, addr, id string, r Request) error {
	return stack.Put(ctx, "http://"+addr+"/orders/"+id, r)
}
