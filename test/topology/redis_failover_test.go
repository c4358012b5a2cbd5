package topology

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// A redisHost acts as a host name: new connections go to the server that it
// names now, and existing ones stay where they are.
type redisHost struct {
	addr   string
	server atomic.Pointer[servers.Redis]
}

func newRedisHost(t *testing.T, server *servers.Redis) *redisHost {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	h := &redisHost{addr: listener.Addr().String()}
	h.server.Store(server)
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", h.server.Load().Addr())
			if err != nil {
				_ = client.Close()
				continue
			}
			running.Go(func() { pipe(server, client) })
			running.Go(func() { pipe(client, server) })
		}
	})
	return h
}

// One side connects before the failover and the other after it, so messages
// settle only once the first side's publisher and subscriber have both moved.
func TestRedisFailsOverBehindOneHostName(t *testing.T) {
	testenv.Topology(t)
	for name, c := range map[string]struct{ demoted, senderIsOld, callersClient bool }{
		"a sender on a demoted master":             {demoted: true, senderIsOld: true},
		"a consumer on a demoted master":           {demoted: true, callersClient: true},
		"a sender on a master that was not told":   {senderIsOld: true, callersClient: true},
		"a consumer on a master that was not told": {},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, mode message.Mode) {
				master := testenv.Redis(t)
				replica, err := master.StartReplica()
				harness.Must(t, err)
				t.Cleanup(func() { harness.Must(t, replica.Close()) })
				for _, server := range []*servers.Redis{master, replica} {
					harness.Must(t, admin(t, server).Do(t.Context(), documentedACL(t)...).Err())
				}
				host := newRedisHost(t, master)
				url := "redis://amends:PASSWORD@" + host.addr
				s := newSite(t, mode, url, redispub.Namespace("prod"))
				s.resendAfter = 0 // The default.
				if c.callersClient {
					client := redis.NewClient(&redis.Options{Addr: host.addr, Username: "amends", Password: "PASSWORD"})
					transport := redispub.New(client, redispub.Namespace("prod"))
					t.Cleanup(func() { _, _ = transport.Close(), client.Close() })
					s.transport = transport
				}

				var from *sender
				first, second := s.replica, func() { from = s.source() }
				if c.senderIsOld {
					first, second = second, first
				}
				first()
				// This leaves a connection for publishing in the pool.
				harness.Must(t, s.transport.Publish(t.Context(), message.Channel{Name: "unused"}, [][]byte{{}}))

				harness.Must(t, replica.Promote())
				if c.demoted {
					harness.Must(t, master.Follow(replica))
				}
				host.server.Store(replica)
				moved := time.Now()

				fresh, err := redispub.Open(url, redispub.Namespace("prod"))
				harness.Must(t, err)
				t.Cleanup(func() { _ = fresh.Close() })
				s.transport = fresh
				second()
				setup := time.Since(moved)
				from.send(20)
				s.books()
				took := time.Since(moved)
				t.Logf("settled %s after the move, of which %s was setup", took, setup)
				if took-setup > 15*time.Second {
					t.Errorf("recovery took %s", took-setup)
				}
				if denied := admin(t, replica).ACLLog(t.Context(), 10).Val(); len(denied) > 0 {
					t.Errorf("Redis denied %+v", denied[0])
				}
			})
		})
	}
}

func TestDeploymentsShareARedisUnderDatabaseNumbers(t *testing.T) {
	testenv.Slow(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		server := testenv.Redis(t)
		harness.Must(t, admin(t, server).Do(t.Context(), append(documentedACL(t), "+select")...).Err())
		url := "redis://amends:PASSWORD@" + server.Addr()
		staging := newSite(t, mode, url+"/1", redispub.Namespace("prod"))
		from := staging.trade()
		production := newSite(t, mode, url+"/0", redispub.Namespace("prod"))
		production.trade()
		from.send(10)
		staging.books()
		production.books()
	})
}
