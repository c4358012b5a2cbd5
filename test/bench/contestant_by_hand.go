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
	shops.add(contestant{name: "one-at-a-time", role: baseline, about: "the pattern by hand, with 32 workers for each step and no failures handled"}, openByHand)
}

// byHand is the pattern as teams write it: each message is claimed, pushed,
// sold, answered and deleted by itself.
type byHand struct {
	peerSQL
	redis *redis.Client
	// placed wakes a relay, so that none has to poll.
	placed chan struct{}
}

func openByHand(t *trial) (shop, error) {
	c, err := openPeerSQL(t)
	if err != nil {
		return nil, err
	}
	s := byHand{c, t.redisClient(), make(chan struct{}, callers)}
	t.atEnd(func() { _ = s.redis.Close() })
	_, err = c.reserve.Exec(t.ctx, `
		CREATE TABLE messages (id uuid PRIMARY KEY, payload json NOT NULL, sent boolean NOT NULL DEFAULT false);
		CREATE INDEX ON messages (id) WHERE NOT sent`)
	return s, err
}

func (s byHand) start() error {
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

func (s byHand) relay(ctx context.Context) error {
	var payload []byte
	err := s.reserve.QueryRow(ctx, `
		UPDATE messages SET sent = true
		WHERE id = (SELECT id FROM messages WHERE NOT sent ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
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

func (s byHand) consume(ctx context.Context) error {
	popped, err := s.redis.BRPop(ctx, time.Second, "send").Result()
	if err != nil {
		return err
	}
	var p orderMessage
	if err := json.Unmarshal([]byte(popped[1]), &p); err != nil {
		return err
	}
	if err := s.record(ctx, p); err != nil {
		return err
	}
	return s.redis.LPush(ctx, "success", p.ID.String()).Err()
}

func (s byHand) settle(ctx context.Context) error {
	popped, err := s.redis.BRPop(ctx, time.Second, "success").Result()
	if err == nil {
		_, err = s.reserve.Exec(ctx, `DELETE FROM messages WHERE id = $1`, popped[1])
	}
	return err
}

func (s byHand) place(ctx context.Context, o shopapp.Order) error {
	err := s.deduct(ctx, o, func(tx pgx.Tx) error {
		p := newOrderMessage(o)
		_, err := tx.Exec(ctx, `INSERT INTO messages (id, payload) VALUES ($1, $2)`, [16]byte(p.ID), p)
		return err
	})
	select {
	case s.placed <- struct{}{}:
	default: // Every relay will look again.
	}
	return err
}

func (s byHand) load(ctx context.Context, orders []shopapp.Order) error {
	_, err := s.reserve.CopyFrom(ctx, pgx.Identifier{"messages"}, []string{"id", "payload"}, pgx.CopyFromSlice(len(orders), func(i int) ([]any, error) {
		p := newOrderMessage(orders[i])
		return []any{[16]byte(p.ID), p}, nil
	}))
	return err
}

func (byHand) backlog() string { return `SELECT FROM messages` }
