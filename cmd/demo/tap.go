package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/escape"
)

// A tap listens in on a Redis channel, as redis-cli would.
type tap struct {
	channel string
	client  *redis.Client
	sub     *redis.PubSub
	last    string // The frame that await last found.
}

func openTap(ctx context.Context, url, channel string) (*tap, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	t := &tap{channel: channel, client: client, sub: client.Subscribe(ctx, channel)}
	if _, err := t.sub.ReceiveTimeout(ctx, waitTimeout); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %s: %w", channel, err), client.Close())
	}
	return t, nil
}

// await returns the next frame that mentions the message.
func (t *tap) await(ctx context.Context, id uuid.UUID) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		select {
		case m := <-t.sub.Channel():
			if strings.Contains(m.Payload, id.String()) {
				t.last = m.Payload
				return escape.Line(m.Payload), nil
			}
		case <-ctx.Done():
			return "", fmt.Errorf("wait for a frame on %s: %w", t.channel, ctx.Err())
		}
	}
}

// repeat publishes the last frame again.
func (t *tap) repeat(ctx context.Context) error {
	return t.client.Publish(ctx, t.channel, t.last).Err()
}

func (t *tap) close() {
	_ = t.sub.Close()
	_ = t.client.Close()
}
