package redispub

import (
	"context"
	_ "embed" // For the scripts.
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// frameField is the one field of a stream's entries.
	frameField = "frame"
	// member is the name under which every listener reads. Nothing is
	// acknowledged, since the sender resends, so Redis need not tell them apart.
	member = "amends"
	// longestWait bounds a read of an empty stream.
	longestWait = time.Second
)

// The scripts are sent whole each time, so a Redis that restarts cannot miss them.
var (
	//go:embed join.lua
	joinScript string
	//go:embed tidy.lua
	tidyScript string
)

// streamLimits bound one stream. Past them it loses its oldest frames.
type streamLimits struct {
	entries, bytes int
	// lifetime is how long a frame, or a group that nobody reads for, is kept.
	lifetime time.Duration
}

var defaultLimits = streamLimits{entries: 1 << 16, bytes: 64 << 20, lifetime: time.Minute}

// A stream carries a channel in the mode message.Streams.
type stream struct {
	*Transport
	key, group string
}

// queue stores nothing unless a listener has created the stream.
func (s stream) queue(ctx context.Context, pipe redis.Pipeliner, frames [][]byte) {
	for _, frame := range frames {
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: s.key, NoMkStream: true, Values: []string{frameField, string(frame)}})
	}
	s.tidy(ctx, pipe)
}

func (s stream) tidy(ctx context.Context, pipe redis.Pipeliner) {
	pipe.Eval(ctx, tidyScript, []string{s.key}, s.limits.entries, s.limits.bytes, s.limits.lifetime.Milliseconds())
}

// listen never reads ahead, so frames go to other listeners while this one is busy.
func (s stream) listen(ctx context.Context, g *gate) error {
	if s.group == "" {
		return errors.New("listening on a stream needs a group")
	}
	if err := s.join(ctx); err != nil {
		return err
	}
	g.ready()
	wait := max(min(s.timeout/pingsPerTimeout, longestWait), time.Millisecond)
	for joined := time.Now(); ctx.Err() == nil; {
		frames, err := s.read(ctx, g.wanted(), wait)
		if err != nil {
			return err
		}
		for i, frame := range frames {
			if !g.frame(frame) {
				// The subscription ended during the read. Publishing the frames again gets them to another
				// listener sooner than a resend would.
				return s.publish(context.WithoutCancel(ctx), s, frames[i:])
			}
		}
		if time.Since(joined) >= wait {
			if err := s.join(ctx); err != nil {
				return err
			}
			joined = time.Now()
		}
	}
	return nil
}

// join makes the group, or keeps it and the stream from expiring.
func (s stream) join(ctx context.Context) error {
	pipe := s.client.Pipeline()
	pipe.Eval(ctx, joinScript, []string{s.key}, s.group, member)
	s.tidy(ctx, pipe)
	return s.exec(ctx, pipe)
}

// read takes the group's next frames, waiting for some if there are none.
func (s stream) read(ctx context.Context, count int, wait time.Duration) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	streams, err := s.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: s.group, Consumer: member, Streams: []string{s.key, ">"}, Count: int64(count), Block: wait, NoAck: true,
	}).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	var frames [][]byte
	for _, read := range streams {
		for _, entry := range read.Messages {
			frames = append(frames, frameOf(entry))
		}
	}
	return frames, nil
}

// frameOf returns an entry's frame. An entry without one is passed on empty, to
// be reported as garbage, and one with an oversized field is discarded.
func frameOf(entry redis.XMessage) []byte {
	for _, value := range entry.Values {
		if value == oversized {
			return []byte(oversized)
		}
	}
	frame, _ := entry.Values[frameField].(string)
	return []byte(frame)
}
