package e2e

import (
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

const waitingCommits = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// replicatedWorld is breakableWorld with a synchronous standby.
func replicatedWorld(t *testing.T) (w *world, standby *servers.Postgres) {
	testenv.Topology(t)
	w = breakableWorld(t)
	standby = testenv.Standby(t, w.postgres)
	must(t, w.postgres.SetSynchronous(t.Context(), true))
	return w, standby
}

// expectOnlyFinding checks that status fails its check for one cause.
func (w *world) expectOnlyFinding(cause string) {
	w.t.Helper()
	r := w.run(nil, "worker", "status", "--check")
	if r.status == 0 {
		w.t.Errorf("status --check passed:\n%s", r.stdout)
	}
	contains(w.t, "status", r.stdout+r.stderr, cause)
	for _, blame := range []string{"has answered no", "no relay is sending", "Keep a worker running"} {
		if strings.Contains(r.stdout, blame) {
			w.t.Errorf("status blames another service:\n%s", r.stdout)
		}
	}
}

func TestAnOrderIsNotAcceptedWhileTheSynchronousStandbyIsAway(t *testing.T) {
	t.Parallel()
	w, standby := replicatedWorld(t)
	reserve := w.start("reserve")
	body := order{amount: 1}.body()
	must(t, standby.Stop())

	first := post(t, reserve, body, "Idempotency-Key", "k1")
	equal(t, "first answer", first.code, http.StatusServiceUnavailable)
	contains(t, "first answer", first.Detail, "may or may not")
	equal(t, "visible orders", w.unsettled(), 0)
	testenv.Eventually(t, "reserve is unready", func() bool { return !reserve.Ready(t.Context()) })
	contains(t, "the next answer", post(t, reserve, body).Detail, "nothing was written")
	w.expectOnlyFinding("synchronous standby")

	// The order becomes visible on the primary alone. A repeat must not accept it.
	testenv.Eventually(t, "a repeat is in doubt", func() bool {
		w.exec(w.reserveDB, `SELECT pg_cancel_backend(pid) `+waitingCommits)
		repeat := post(t, reserve, body, "Idempotency-Key", "k1")
		equal(t, "repeated answer", repeat.code, http.StatusServiceUnavailable)
		return t.Failed() || strings.Contains(repeat.Detail, "may or may not")
	})

	must(t, standby.Start())
	testenv.Eventually(t, "a repeat is accepted", func() bool { return post(t, reserve, body, "Idempotency-Key", "k1").code == http.StatusAccepted })
	equal(t, "stock", w.stock(), startingStock-1)
}

func TestOrdersMoveFromAFencedPrimaryToThePromotedStandby(t *testing.T) {
	t.Parallel()
	w, standby := replicatedWorld(t)
	_, first, _ := net.SplitHostPort(w.postgres.Addr())
	_, second, _ := net.SplitHostPort(standby.Addr())
	reserve := w.start("reserve", fmt.Sprintf("AMENDS_DATABASE_URL=postgres://postgres@/reserve?host=127.0.0.1,127.0.0.1&port=%s,%s", first, second))

	must(t, w.postgres.SetSynchronous(t.Context(), false))
	must(t, w.postgres.Set(t.Context(), "default_transaction_read_only", "on"))
	equal(t, "answer with no primary", post(t, reserve, order{amount: 1}.body()).code, http.StatusServiceUnavailable)
	w.expectOnlyFinding("default_transaction_read_only")

	must(t, standby.Promote(t.Context()))
	for range 20 {
		equal(t, "answer", post(t, reserve, order{amount: 1}.body()).code, http.StatusAccepted)
	}
	promoted, err := sql.Open("postgres", standby.URL("reserve"))
	must(t, err)
	defer promoted.Close()
	equal(t, "orders on the old primary", w.unsettled(), 0)
	equal(t, "orders on the new primary", w.number(promoted, `SELECT count(*) FROM product_message`), 20)
}

func TestProgramsOnAStandbySaySoOnceAndAreUnready(t *testing.T) {
	t.Parallel()
	w, standby := replicatedWorld(t)
	w.succeed("reserve", "order", product, "1")
	w.exec(w.reserveDB, `UPDATE amends.outbox SET send_time = now() - interval '1 hour', attempt = 1;
		UPDATE amends.flows SET reply_time = now() - interval '2 hours'`)
	w.reserveURL, w.sellURL = standby.URL("reserve"), standby.URL("sell")

	var all []*servers.Process
	for program := range serveCommand {
		p := w.launch(program)
		testenv.Eventually(t, program+" names the cause", func() bool { return strings.Contains(p.Log(), "is a standby") })
		equal(t, program+" is ready", p.Ready(t.Context()), false)
		all = append(all, p)
	}
	w.expectOnlyFinding("is a standby")

	must(t, standby.Promote(t.Context()))
	for _, p := range all {
		must(t, p.WaitReady(t.Context()))
		equal(t, "log lines with the cause", strings.Count(p.Log(), "is a standby"), 1)
	}
}

func TestSellKeepsItsConnectionsWhileItsTableIsLocked(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	w := newWorld(t)
	w.startAll()
	lock, err := w.sellDB.BeginTx(t.Context(), nil)
	must(t, err)
	defer lock.Rollback()
	_, err = lock.ExecContext(t.Context(), `LOCK product_sell IN SHARE MODE`)
	must(t, err)
	w.succeed("reserve", "order", product, "1", "--count", "8")

	// A session that its client gave up would stay in its wait until the lock is freed.
	const waiting = `FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`
	var since string
	testenv.Eventually(t, "a handler has waited for a while", func() bool {
		return w.sellDB.QueryRowContext(t.Context(), `SELECT query_start::text `+waiting+` AND query_start < now() - interval '1 second'`).Scan(&since) == nil
	})
	testenv.Eventually(t, "that wait has ended", func() bool {
		return w.number(w.sellDB, `SELECT count(*) `+waiting+` AND query_start <= $1`, since) == 0
	})

	must(t, lock.Rollback())
	w.await(w.sellDB, `SELECT count(*) FROM product_sell`, 8)
}
