package topology

import (
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestTheProgramsNeedOnlyAPlainURLThroughPgBouncer(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	redis := testenv.Redis(t)
	reserveDB, reserveURL := testenv.Database(t)
	sellDB, sellURL := testenv.Database(t)
	reserveURL, sellURL = testenv.PgBouncer(t, reserveURL, "default_pool_size = 4"), testenv.PgBouncer(t, sellURL, "default_pool_size = 4")

	start := func(name, url string, args ...string) *servers.Process {
		port, err := servers.FreePort()
		harness.Must(t, err)
		p := &servers.Process{
			Path: testenv.Build(t, "cmd/"+name), Args: args, Listen: servers.Addr(port),
			Env: []string{"AMENDS_DATABASE_URL=" + url, "AMENDS_REDIS_URL=" + redis.URL(), "AMENDS_TRANSPORT=streams", "AMENDS_NAMESPACE=prod"},
		}
		harness.Must(t, p.Start())
		t.Cleanup(p.Kill)
		return p
	}
	harness.Must(t, start("sell", sellURL, "serve").WaitReady(t.Context()))
	harness.Must(t, start("reserve", reserveURL, "serve").WaitReady(t.Context()))
	harness.Must(t, start("worker", reserveURL, "run").WaitReady(t.Context()))
	harness.Exec(t, sellDB, `INSERT INTO blocked_customer VALUES (13)`)
	for _, args := range [][]string{
		{"stock", "set", "teapot", "1000"},
		{"order", "teapot", "2", "--count", "200"},
		{"order", "teapot", "3", "--count", "50", "--customer", "13"},
	} {
		harness.Must(t, start("reserve", reserveURL, args...).Wait(t.Context()))
	}

	harness.Await(t, reserveDB, 0, `SELECT count(*) FROM product_message`)
	harness.Expect(t, reserveDB, 600, `SELECT amount FROM product_stock`)
	harness.Expect(t, sellDB, 400, `SELECT sum(amount) FROM product_sell`)
	client := admin(t, redis)
	if n := client.Exists(t.Context(), "prod:channel.Send", "prod:channel.Success").Val(); n != 2 || client.DBSize(t.Context()).Val() != 2 {
		t.Errorf("Redis has the keys %q, want the two streams under the namespace", client.Keys(t.Context(), "*").Val())
	}
}
