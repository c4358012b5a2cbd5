package topology

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

func TestSentinelFailsOverAndNothingIsLost(t *testing.T) {
	testenv.Topology(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		master := testenv.Redis(t, "--repl-diskless-sync-delay", "0")
		replica := testenv.Redis(t, "--replicaof", "127.0.0.1", strconv.Itoa(master.Port()))
		role := func(field string) string {
			return admin(t, replica).InfoMap(t.Context(), "replication").Item("Replication", field)
		}
		testenv.Eventually(t, "the replica has caught up", func() bool { return role("master_link_status") == "up" })

		sentinels := startSentinels(t, master)
		s := newSite(t, mode, fmt.Sprintf("%s?master_name=main&addr=%s&addr=%s", sentinels[0].URL(), sentinels[1].Addr(), sentinels[2].Addr()))
		from := s.trade()
		from.send(10)
		master.Kill()
		from.send(10)
		s.books()
		if got := role("role"); got != "master" {
			t.Errorf("the replica's role is %q, want it promoted", got)
		}
	})
}

// startSentinels returns three that know each other and the master's replica.
func startSentinels(t *testing.T, master *servers.Redis) (sentinels []*servers.Redis) {
	for range 3 {
		sentinel, err := servers.StartSentinel("main", master, 2)
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, sentinel.Close()) })
		sentinels = append(sentinels, sentinel)
	}
	for _, sentinel := range sentinels {
		client := admin(t, sentinel)
		testenv.Eventually(t, "the sentinels have met", func() bool {
			return strings.Contains(client.Info(t.Context(), "sentinel").Val(), "slaves=1,sentinels=3")
		})
	}
	return sentinels
}

// startCluster returns three masters that share the slots.
func startCluster(t *testing.T) (nodes []*servers.Redis, clients []*redis.Client) {
	const slots = 16384
	for i := range 3 {
		bus, err := servers.FreePort()
		harness.Must(t, err)
		node := testenv.Redis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus))
		nodes, clients = append(nodes, node), append(clients, admin(t, node))
		harness.Must(t, clients[i].ClusterAddSlotsRange(t.Context(), i*slots/3, (i+1)*slots/3-1).Err())
		for _, earlier := range clients[:i] {
			harness.Must(t, earlier.Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", node.Port(), bus).Err())
		}
	}
	for _, client := range clients {
		testenv.Eventually(t, "the cluster is up", func() bool {
			return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	return nodes, clients
}

func TestAClusterCarriesMessagesThroughANodesRestart(t *testing.T) {
	testenv.Topology(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		nodes, clients := startCluster(t)
		s := newSite(t, mode, fmt.Sprintf("%s?addr=%s&addr=%s", nodes[0].URL(), nodes[1].Addr(), nodes[2].Addr()))
		from := s.trade()

		// One address is enough, also for a user with the least rights.
		for _, client := range clients {
			harness.Must(t, client.Do(t.Context(), append(documentedACL(t), "+cluster|slots", "+command")...).Err())
		}
		other := newSite(t, mode, "redis://amends:PASSWORD@"+nodes[2].Addr()+"?cluster=true", redispub.Namespace("prod"))
		other.consumer = "audit"
		other.trade()
		holders := 0
		for _, client := range clients {
			holders += int(min(client.DBSize(t.Context()).Val(), 1))
		}
		if mode == message.Streams && holders < 2 {
			t.Errorf("the streams are on %d nodes, want them spread", holders)
		}

		for _, node := range nodes {
			node.Kill()
			from.send(5)
			harness.Must(t, node.Start())
		}
		s.books()
	})
}

func TestTheLibraryNeedsNoOptionThroughPgBouncer(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	s := newSite(t, message.PubSub, testenv.Redis(t).URL())
	s.pooled = true
	s.replica()
	from := s.trade()
	from.process()
	from.send(200)
	s.books()
}
