package redispub

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
)

// A pipeline ends at either of these sizes, so that the timeout measures the
// server's silence and not the length of a batch.
const (
	pipelineFrames = 1000
	pipelineBytes  = 1 << 20
)

func (t *Transport) publish(ctx context.Context, c carrier, frames [][]byte) error {
	for len(frames) > 0 {
		n := 0
		for size := 0; n < min(len(frames), pipelineFrames) && size < pipelineBytes; n++ {
			size += len(frames[n])
		}
		pipe := t.client.Pipeline()
		c.queue(ctx, pipe, frames[:n])
		if err := t.exec(ctx, pipe); err != nil {
			return err
		}
		frames = frames[n:]
	}
	return nil
}

func (t *Transport) exec(ctx context.Context, pipe redis.Pipeliner) error {
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, os.ErrDeadlineExceeded)
	defer cancel()
	err := t.call(ctx, func(ctx context.Context) error {
		return firstError(pipe.Exec(ctx))
	})
	if err != nil && errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) {
		return os.ErrDeadlineExceeded
	}
	return err
}

// firstError returns a pipeline's first error. redis.Nil is only an empty answer, and must not
// hide a later error.
func firstError(commands []redis.Cmder, first error) error {
	if !errors.Is(first, redis.Nil) {
		return first
	}
	for _, command := range commands {
		if err := command.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}

// explain adds the length of the timeout to a timeout error.
func (t *Transport) explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no answer for %s: %w", t.timeout, err)
	}
	return err
}
