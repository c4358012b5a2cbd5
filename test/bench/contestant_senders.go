package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	shops.enter(contestant{
		name: "senders-alone", role: limit, only: []string{"orders", "hot"},
		about: "a transaction for each order, with no message and no sale",
	}, func(t *trial) (shop, error) {
		c, err := openCounter(t)
		return senders{c}, err
	})
}

type senders struct{ counter }

func (s senders) place(ctx context.Context, o shopapp.Order) error {
	return s.deduct(ctx, o, func(pgx.Tx) error { return nil })
}

func (senders) start() error                                { return nil }
func (senders) load(context.Context, []shopapp.Order) error { return errors.ErrUnsupported }
func (senders) backlog() string                             { return `SELECT WHERE false` }
