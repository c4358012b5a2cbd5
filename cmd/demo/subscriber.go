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

// A subscriber listens on a Redis channel, as redis-cli would.
type subscriber struct {
	channel string
	client  *redis.Client
	sub     *redis.PubSub
	last    string // The frame that await last found.
}

func subscribe(ctx context.Context, url, channel string) (*subscriber, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	s := &subscriber{channel: channel, client: client, sub: client.Subscribe(ctx, channel)}
	if _, err := s.sub.ReceiveTimeout(ctx, waitTimeout); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %s: %w", channel, err), client.Close())
	}
	return s, nil
}

// await returns the next frame that mentions the message.
func (s *subscriber) await(ctx context.Context, id uuid.UUID) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		select {
		case m := <-s.sub.Channel():
			if strings.Contains(m.Payload, id.String()) {
				s.last = m.Payload
				return escape.Line(m.Payload), nil
			}
		case <-ctx.Done():
			return "", fmt.Errorf("wait for a frame on %s: %w", s.channel, ctx.Err())
		}
	}
}

// repeat publishes the last frame again.
func (s *subscriber) repeat(ctx context.Context) error {
	return s.client.Publish(ctx, s.channel, s.last).Err()
}

func (s *subscriber) close() {
	_ = s.sub.Close()
	_ = s.client.Close()
}
