package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	shops.add(contestant{
		name: "senders-alone", role: limit,
		about: "a transaction for each order, with no message and no sale",
	}, func(t *trial) (shop, error) {
		c, err := openPeerSQL(t)
		return senders{c}, err
	})
}

type senders struct{ peerSQL }

func (s senders) place(ctx context.Context, o shopapp.Order) error {
	return s.deduct(ctx, o, func(pgx.Tx) error { return nil })
}

func (senders) start() error                                { return nil }
func (senders) load(context.Context, []shopapp.Order) error { return errors.ErrUnsupported }
func (senders) backlog() string                             { return `SELECT WHERE false` }
