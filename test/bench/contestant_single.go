package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	shops.enter(contestant{name: "one-at-a-time", role: baseline, about: "the pattern by hand, with 32 workers for each step and no failures handled"}, openSingle)
}

// single is the pattern as teams write it: each message is claimed, pushed,
// sold, answered and deleted by itself.
type single struct {
	counter
	redis *redis.Client
	// placed wakes a relay, so that none has to poll.
	placed chan struct{}
}

func openSingle(t *trial) (shop, error) {
	c, err := openCounter(t)
	if err != nil {
		return nil, err
	}
	s := single{c, t.redisClient(), make(chan struct{}, callers)}
	t.atEnd(func() { _ = s.redis.Close() })
	_, err = c.reserve.Exec(t.ctx, `
		CREATE TABLE parcels (id uuid PRIMARY KEY, payload json NOT NULL, sent boolean NOT NULL DEFAULT false);
		CREATE INDEX ON parcels (id) WHERE NOT sent`)
	return s, err
}

func (s single) start() error {
	for range callers {
		for _, step := range []func(context.Context) error{s.relay, s.consume, s.settle} {
			s.trial.spawn(func(ctx context.Context) error {
				for {
					if err := step(ctx); err != nil && !errors.Is(err, redis.Nil) {
						return err
					}
				}
			})
		}
	}
	return nil
}

func (s single) relay(ctx context.Context) error {
	var payload []byte
	err := s.reserve.QueryRow(ctx, `
		UPDATE parcels SET sent = true
		WHERE id = (SELECT id FROM parcels WHERE NOT sent ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
		RETURNING payload`).Scan(&payload)
	switch {
	case err == nil:
		return s.redis.LPush(ctx, "send", payload).Err()
	case !errors.Is(err, pgx.ErrNoRows):
		return err
	}
	select {
	case <-s.placed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s single) consume(ctx context.Context) error {
	popped, err := s.redis.BRPop(ctx, time.Second, "send").Result()
	if err != nil {
		return err
	}
	var p parcel
	if err := json.Unmarshal([]byte(popped[1]), &p); err != nil {
		return err
	}
	if err := s.record(ctx, p); err != nil {
		return err
	}
	return s.redis.LPush(ctx, "success", p.ID.String()).Err()
}

func (s single) settle(ctx context.Context) error {
	popped, err := s.redis.BRPop(ctx, time.Second, "success").Result()
	if err == nil {
		_, err = s.reserve.Exec(ctx, `DELETE FROM parcels WHERE id = $1`, popped[1])
	}
	return err
}

func (s single) place(ctx context.Context, o shopapp.Order) error {
	err := s.deduct(ctx, o, func(tx pgx.Tx) error {
		p := wrap(o)
		_, err := tx.Exec(ctx, `INSERT INTO parcels (id, payload) VALUES ($1, $2)`, [16]byte(p.ID), p)
		return err
	})
	select {
	case s.placed <- struct{}{}:
	default: // Every relay will look again.
	}
	return err
}

func (s single) load(ctx context.Context, orders []shopapp.Order) error {
	_, err := s.reserve.CopyFrom(ctx, pgx.Identifier{"parcels"}, []string{"id", "payload"}, pgx.CopyFromSlice(len(orders), func(i int) ([]any, error) {
		p := wrap(orders[i])
		return []any{[16]byte(p.ID), p}, nil
	}))
	return err
}

func (single) backlog() string { return `SELECT FROM parcels` }
