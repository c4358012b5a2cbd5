package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// StartReplica starts a replica of r, and returns once it has r's data. The
// arguments go to redis-server.
func (r *Redis) StartReplica(args ...string) (*Redis, error) {
	replica, err := StartRedis(args...)
	if err != nil {
		return nil, err
	}
	if err := replica.Follow(r); err != nil {
		return nil, errors.Join(err, replica.Close())
	}
	return replica, nil
}

// Promote makes a replica a master. Its clients stay connected.
func (r *Redis) Promote() error {
	client := r.client()
	defer client.Close()
	if err := client.ReplicaOf(context.Background(), "NO", "ONE").Err(); err != nil {
		return fmt.Errorf("promote Redis at %s: %w", r.Addr(), err)
	}
	return nil
}

// Follow makes r a replica of master, and returns once it has the master's
// data. Its clients stay connected. After Kill and Start it is a master again.
func (r *Redis) Follow(master *Redis) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	replica, source := r.client(), master.client()
	defer replica.Close()
	defer source.Close()

	// By default a master waits five seconds for more replicas before it sends its data.
	err := errors.Join(
		source.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err(),
		replica.ReplicaOf(ctx, "127.0.0.1", strconv.Itoa(master.port)).Err(),
	)
	for err == nil {
		info := replica.InfoMap(ctx, "replication")
		if info.Item("Replication", "master_link_status") == "up" {
			return nil
		}
		err = info.Err()
		time.Sleep(20 * time.Millisecond)
	}
	return fmt.Errorf("make Redis at %s a replica of %s: %w", r.Addr(), master.Addr(), err)
}

func (r *Redis) client() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.Addr(), Protocol: 2, ReadTimeout: waitTimeout})
}
