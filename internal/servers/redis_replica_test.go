package servers_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/testenv"
)

func TestARedisReplicaAndItsMasterSwapRoles(t *testing.T) {
	t.Parallel()
	master := testenv.Redis(t)
	replica, err := master.StartReplica()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = replica.Close() })
	write := func(addr string) error {
		client := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, MaxRetries: -1})
		defer client.Close()
		return client.Set(t.Context(), "key", "value", 0).Err()
	}
	if err := write(replica.Addr()); !redis.IsReadOnlyError(err) {
		t.Fatalf("a write to the replica returned %v, want READONLY", err)
	}

	if err := replica.Promote(); err != nil {
		t.Fatal(err)
	}
	if err := master.Follow(replica); err != nil {
		t.Fatal(err)
	}
	if err := write(replica.Addr()); err != nil {
		t.Errorf("a write to the promoted replica failed: %v", err)
	}
	if err := write(master.Addr()); !redis.IsReadOnlyError(err) {
		t.Errorf("a write to the demoted master returned %v, want READONLY", err)
	}
}
