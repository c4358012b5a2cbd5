package faults

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/servers"
)

const redisTarget = "Redis"

// A redisCluster is the Redis servers behind one address. Its faults never
// overlap, as they have one target.
type redisCluster struct {
	master  *servers.Redis
	replica *servers.Redis // nil in a run without failovers
	// These lead to the master, for the programs and for the frame faults.
	programs, own *proxy
}

func (w *World) startRedis() (err error) {
	c := new(redisCluster)
	if c.master, err = w.stack.StartRedis(); err != nil {
		return err
	}
	w.frameFaults = &frameFaults{odds: faultOdds}
	if c.programs, c.own, err = w.startProxies(redisTarget, c.master.Addr(), w.frameFaults.forward); err != nil {
		return err
	}
	w.frameFaults.redis = redis.NewClient(&redis.Options{Addr: c.own.addr(), MaxRetries: -1, DialerRetries: 1, ReadTimeout: 2 * longestFreeze})
	w.stack.OnClose(w.frameFaults.redis.Close)
	w.redisURL = "redis://" + c.programs.addr()
	w.faults = append(w.faults,
		fault{restartRedis, redisTarget, c.kill, func() error { return c.master.Start() }},
		fault{flushRedis, redisTarget, func() error { return sendCommand(c.master, "FLUSHALL") }, nil},
		fault{freezeServer, redisTarget, func() error { return c.master.Freeze() }, func() error { return c.master.Thaw() }})
	if !w.failover {
		return nil
	}
	if c.replica, err = c.master.StartReplica(); err != nil {
		return err
	}
	w.stack.OnClose(c.replica.Close)
	w.failovers = append(w.failovers, fault{failOverRedis, redisTarget, c.failOver, nil})
	return nil
}

func (c *redisCluster) kill() error {
	c.master.Kill()
	return nil
}

// failOver swaps the servers' roles and moves the address. Only the subscribers
// are disconnected. The publishers stay on the demoted master, which accepts
// their frames and delivers them to nobody.
func (c *redisCluster) failOver() error {
	if err := c.replica.Promote(); err != nil {
		return err
	}
	c.master, c.replica = c.replica, c.master
	c.programs.redirect(c.master.Addr())
	c.own.redirect(c.master.Addr())
	return errors.Join(c.own.cut(), c.replica.Follow(c.master), sendCommand(c.replica, "CLIENT", "KILL", "TYPE", "pubsub"))
}

// sendCommand uses a new client, since a pool may hold connections to a Redis that is gone.
func sendCommand(server *servers.Redis, words ...any) error {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	return errors.Join(client.Do(context.Background(), words...).Err(), client.Close())
}
