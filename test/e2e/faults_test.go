package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestBooksBalanceAfterAProgramIsKilled(t *testing.T) {
	t.Parallel()
	for victim := range serveCommand {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			all := w.startAll()
			s := startStream(t, all["reserve"])
			for range 3 {
				all[victim].Kill()
				if victim != "reserve" {
					s.advance()
				}
				must(t, all[victim].Start())
				must(t, all[victim].WaitReady(t.Context()))
				s.advance()
			}
			w.balance(s.finish())
		})
	}
}

func TestBooksBalanceWithTwoOfEachProgram(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	first, second := w.startAll(), w.startAll()
	s := startStream(t, first["reserve"], second["reserve"])
	s.advance()
	for _, p := range first {
		p.Kill()
		s.advance()
		must(t, p.Start())
	}
	w.balance(s.finish())
}

func TestTwoOfEachProgramMigrateAnEmptyDatabaseTogether(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := emptyWorld(t)
	var all []*servers.Process
	for _, program := range []string{"reserve", "reserve", "worker", "worker", "sell", "sell"} {
		all = append(all, w.launch(program))
	}
	for _, p := range all {
		must(t, p.WaitReady(t.Context()))
	}
	w.furnish().balance(startStream(t, all[0], all[1]).finish())
}

// An outage takes a server away, and brings it back.
type outage struct {
	begin, end func(*world) error
	ofPostgres bool
}

var outages = map[string]outage{
	"Redis is killed":     {func(w *world) error { w.redis.Kill(); return nil }, func(w *world) error { return w.redis.Start() }, false},
	"Redis freezes":       {func(w *world) error { return w.redis.Freeze() }, func(w *world) error { return w.redis.Thaw() }, false},
	"PostgreSQL restarts": {func(w *world) error { return w.postgres.Stop() }, func(w *world) error { return w.postgres.Start() }, true},
	"PostgreSQL crashes":  {func(w *world) error { return w.postgres.Crash() }, func(w *world) error { return w.postgres.Start() }, true},
	"PostgreSQL freezes":  {func(w *world) error { return w.postgres.Freeze() }, func(w *world) error { return w.postgres.Thaw() }, true},
}

func (o outage) world(t *testing.T) *world {
	t.Helper()
	if o.ofPostgres {
		return breakableWorld(t)
	}
	return newWorld(t)
}

func TestProgramsRideOutAnOutageInAStreamOfOrders(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, o := range outages {
		t.Run(name, func(t *testing.T) {
			if name != "Redis is killed" && name != "PostgreSQL crashes" {
				testenv.Slow(t)
			}
			t.Parallel()
			w := o.world(t)
			all := w.startAll()
			s := startStream(t, all["reserve"])

			must(t, o.begin(w))
			if !o.ofPostgres {
				s.advance() // Orders need no Redis.
			}
			for program, p := range all {
				awaitComplaint(t, program, p, o.ofPostgres)
			}
			must(t, o.end(w))

			w.balance(s.finish())
			for program, p := range all {
				must(t, p.WaitReady(t.Context()))
				complainedOnce(t, program, p)
			}
		})
	}
}

func TestProgramsWaitForAServerThatIsAwayAtStart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, name := range []string{"Redis is killed", "PostgreSQL restarts"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := outages[name]
			w := o.world(t)
			must(t, o.begin(w))
			all := map[string]*servers.Process{}
			for program := range serveCommand {
				all[program] = w.launch(program)
			}
			for program, p := range all {
				awaitComplaint(t, program, p, o.ofPostgres)
			}
			if o.ofPostgres {
				equal(t, "answer to an order", post(t, all["reserve"], order{1, 1}.body()).code, http.StatusServiceUnavailable)
			}
			must(t, o.end(w))

			w.balance(startStream(t, all["reserve"]).finish())
			for program, p := range all {
				complainedOnce(t, program, p)
			}
		})
	}
}

// complaints returns the warnings and errors in a log, but for those about one request.
func complaints(p *servers.Process) []string {
	return slices.DeleteFunc(notable(p), func(line string) bool {
		return strings.Contains(line, "level=INFO") || strings.Contains(line, " correlation_id=") ||
			strings.HasPrefix(line, "The console's token")
	})
}

// awaitComplaint waits until a program has noticed an outage: it says so, and
// is alive but not delivering. Only reserve stays ready, and only if PostgreSQL is up.
func awaitComplaint(t *testing.T, program string, p *servers.Process, ofPostgres bool) {
	t.Helper()
	testenv.Eventually(t, program+" to log the outage", func() bool { return len(complaints(p)) > 0 })
	awaitSeries(t, p, "amends_delivering", 0)
	want := http.StatusServiceUnavailable
	if program == "reserve" && !ofPostgres {
		want = http.StatusOK
	}
	testenv.Eventually(t, program+"'s /readyz to follow", func() bool { return get(t, p, "/readyz").code == want })
	equal(t, program+"'s /healthz", get(t, p, "/healthz").code, http.StatusOK)
}

// complainedOnce checks that an outage is told once. A busy machine can add a
// stall of its own, and rows that are overdue. And a publish can fail just before
// the listener learns why, or tell of it just after the listener is back.
func complainedOnce(t *testing.T, program string, p *servers.Process) {
	t.Helper()
	said := slices.DeleteFunc(complaints(p), func(line string) bool {
		return strings.Contains(line, "no answer for") || strings.Contains(line, "overdue")
	})
	if i := slices.IndexFunc(said, func(line string) bool { return strings.Contains(line, "cannot publish") }); i >= 0 {
		said = slices.Delete(said, i, i+1)
	}
	if len(said) > 1 {
		t.Errorf("%s complains %d times: %q", program, len(said), said)
	}
}

func TestSIGTERMInAStreamOfOrdersIsACleanExit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	all := w.startAll()
	s := startStream(t, all["reserve"])
	for _, p := range all {
		must(t, p.Stop())
		must(t, p.Start())
		must(t, p.WaitReady(t.Context()))
		s.advance()
	}
	w.balance(s.finish())
}

func TestSIGTERMFinishesTheOrderInHand(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	lock, err := w.reserveDB.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = lock.ExecContext(t.Context(), `SELECT FROM product_stock FOR UPDATE`)
	must(t, err)

	answered := make(chan int, 1)
	go func() {
		r, _ := call(t.Context(), reserve, http.MethodPost, "/orders", order{2, 1}.body())
		answered <- r.code
	}()
	w.await(w.reserveDB, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`, 1)
	must(t, reserve.Signal(syscall.SIGTERM))
	testenv.Eventually(t, "reserve to begin stopping", func() bool { return strings.Contains(reserve.Log(), "msg=stopping") })
	must(t, lock.Rollback())

	equal(t, "answer", <-answered, http.StatusAccepted)
	must(t, reserve.Wait(t.Context()))
	equal(t, "stock", w.stock(), startingStock-2)
	equal(t, "messages", w.unsettled(), 1)
}

func TestSIGTERMEndsAProgramWhileBothServersAreFrozen(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	all := w.startAll()
	s := startStream(t, all["reserve"])
	must(t, w.postgres.Freeze())
	must(t, w.redis.Freeze())
	for _, p := range all {
		must(t, p.Signal(syscall.SIGTERM))
	}
	for program, p := range all {
		testenv.Eventually(t, program+" to exit", func() bool { return !p.Running() })
	}

	must(t, w.postgres.Thaw())
	must(t, w.redis.Thaw())
	for _, p := range all {
		must(t, p.Start())
	}
	w.balance(s.finish())
}

func TestGarbageOnTheChannelsHarmsNoOrderAndFloodsNoLog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	all := w.startAll()
	s := startStream(t, all["reserve"])

	vandal := redis.NewClient(&redis.Options{Addr: w.redis.Addr()})
	defer func() { must(t, vandal.Close()) }()
	garbage := []string{"", "null", "{", "[1]", `{"id":%d}`, "\x00\xff\x1b[2J%d", `{"id":"%d","consumer":"sell","verdict":"applied"}`}
	_, err := vandal.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		for n := range 1000 {
			frame := strings.ReplaceAll(garbage[n%len(garbage)], "%d", fmt.Sprint(n))
			pipe.Publish(t.Context(), shop.SendChannel, frame)
			pipe.Publish(t.Context(), shop.ReplyChannel, frame)
		}
		return nil
	})
	must(t, err)

	w.balance(s.finish())
	for program, p := range all {
		testenv.Eventually(t, program+" to log the garbage", func() bool { return len(complaints(p)) > 0 })
		if n := len(complaints(p)); n > 20 || strings.Contains(p.Log(), "\x1b") {
			t.Errorf("%s logged %d lines about garbage, or logged it raw", program, n)
		}
	}
}
