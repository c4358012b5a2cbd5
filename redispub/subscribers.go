package redispub

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/message"
)

// Subscribers counts who listens on ch, for diagnosis: a subscriber may still be
// frozen. The listeners of a stream's group count as one, until they have been
// silent for the [Timeout].
func (t *Transport) Subscribers(ctx context.Context, ch message.Channel) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, os.ErrDeadlineExceeded)
	defer cancel()
	var count atomic.Int64
	c, err := t.carrier(ch)
	if err == nil {
		err = t.call(ctx, func(ctx context.Context) error { return c.count(ctx, &count) })
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return 0, fmt.Errorf("count the subscribers of Redis channel %q: %w", t.redisName(ch), t.explain(err))
	}
	return int(count.Load()), nil
}

func (t topic) count(ctx context.Context, total *atomic.Int64) error {
	add := func(ctx context.Context, node redis.Cmdable) error {
		counts, err := node.PubSubNumSub(ctx, t.name).Result()
		total.Add(counts[t.name])
		return err
	}
	// Each node of a cluster knows only its own subscribers.
	if cluster, ok := t.client.(*redis.ClusterClient); ok {
		return cluster.ForEachShard(ctx, func(ctx context.Context, node *redis.Client) error { return add(ctx, node) })
	}
	return add(ctx, t.client)
}

func (s stream) count(ctx context.Context, total *atomic.Int64) error {
	members, err := s.client.XInfoConsumers(ctx, s.key, s.group).Result()
	if redis.HasErrorPrefix(err, "NOGROUP") || redis.HasErrorPrefix(err, "no such key") {
		return nil
	}
	for _, m := range members {
		if m.Idle < s.timeout {
			total.Add(1)
		}
	}
	return err
}
