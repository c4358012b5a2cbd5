package e2e

import (
	"database/sql"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/testenv"
)

// A secondDatabase stands beside those of a world, on the same channels.
type secondDatabase struct {
	db  *sql.DB
	url string
}

func (d secondDatabase) settings() []string { return []string{"AMENDS_DATABASE_URL=" + d.url} }

func (w *world) secondDatabase() secondDatabase {
	w.t.Helper()
	url, err := w.postgres.CreateDatabase(w.t.Context(), "second")
	must(w.t, err)
	db, err := sql.Open("postgres", url)
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, db.Close()) })
	return secondDatabase{db, url}
}

func (w *world) sellOrders(t *testing.T, count string) orders {
	w.t.Helper()
	return printed(t, w.succeed("reserve", "order", product, "2", "--customer", "7", "--count", count, "--wait"), order{2, 7})
}

// awaitFinding waits until worker status has a finding that fails --check, and returns it.
func (w *world) awaitFinding(settings []string, kind string) (found admin.Finding) {
	w.t.Helper()
	testenv.Eventually(w.t, "the finding "+kind, func() bool {
		var status struct{ Findings []admin.Finding }
		r := w.run(settings, "worker", "status", "--check", "--json")
		must(w.t, json.Unmarshal([]byte(r.stdout), &status))
		for _, found = range status.Findings {
			if found.Kind == kind {
				return found.NeedsPerson && r.status == 1
			}
		}
		return false
	})
	return found
}

func TestASecondConsumerDatabaseIsRefusedUntilAnOperatorPairsWithIt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	first := w.start("sell")
	w.start("reserve")
	w.start("worker")
	accepted := w.sellOrders(t, "1")

	second := w.secondDatabase()
	secondSell := w.start("sell", second.settings()...)
	maps.Copy(accepted, w.sellOrders(t, "30"))
	w.balance(accepted)
	w.awaitFinding(second.settings(), "refused")
	contains(t, "the second database's log", secondSell.Log(), "paired with another database")

	// A repair goes to the paired database alone, and only that may be audited for it.
	w.exec(w.sellDB, `TRUNCATE product_sell, product_message_apply`)
	wrongPeer := w.run([]string{"AMENDS_PEERS=sell=" + second.url}, "worker", "audit", "--repair")
	contains(t, "a repair of the second database", wrongPeer.stderr, "but it is paired with")
	equal(t, "a repair", w.run([]string{"AMENDS_PEERS=sell=" + w.sellURL}, "worker", "audit", "--repair").status, 0)
	w.balance(accepted)
	equal(t, "the second inbox", w.number(second.db, `SELECT count(*) FROM amends.inbox`), 0)

	first.Kill()
	w.succeed("reserve", "order", product, "2", "--customer", "7")
	w.await(w.reserveDB, `SELECT count(*) FROM product_message WHERE attempt > 0`, 1)
	pair := strings.Fields(w.awaitFinding(nil, "pairing").Command)[1:]
	unforced := w.run(nil, "worker", pair...)
	equal(t, "pairing with a message in doubt", unforced.status, 2)
	contains(t, "pairing with a message in doubt", unforced.stderr, "--force")
	w.succeed("worker", append(pair, "--force")...)
	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	equal(t, "the second database's sales", w.number(second.db, `SELECT count(*) FROM product_sell`), 1)
	w.await(second.db, `SELECT count(refused_time) FROM amends.identity`, 0)

	// With nothing in doubt it needs no force, and takes the next database that answers.
	secondSell.Kill()
	w.succeed("worker", "consumers", "pair", "sell")
	w.start("sell")
	w.sellOrders(t, "1")
	equal(t, "the first database's sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), 32)
	equal(t, "recorded pairings", w.number(w.reserveDB, `SELECT count(*) FROM amends.actions WHERE verb = 'pair'`), 2)
}

// dumpedCopy returns a copy of the database at url.
func (w *world) dumpedCopy(url string) secondDatabase {
	w.t.Helper()
	copied, dump := w.secondDatabase(), filepath.Join(w.t.TempDir(), "dump")
	w.client("pg_dump", "--format=custom", "--file", dump, url)
	w.client("pg_restore", "--dbname", copied.url, dump)
	return copied
}

func TestACopyOfReserveIsUnreadyUntilItHasItsOwnIdentity(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	w.start("reserve")
	w.start("sell")
	accepted := w.sellOrders(t, "3")
	w.succeed("worker", "consumers", "pause", "sell")
	maps.Copy(accepted, printed(t, w.succeed("reserve", "order", product, "2", "--customer", "7"), order{2, 7}))
	copied := w.dumpedCopy(w.reserveURL)
	onCopy := func(program string, args ...string) result { return w.run(copied.settings(), program, args...) }

	onCopy("worker", "consumers", "resume", "sell")
	reserve := w.launch("reserve", copied.settings()...)
	renew := strings.Fields(w.awaitFinding(copied.settings(), "copy").Command)[1:]
	testenv.Eventually(t, "the copy says why it is unready", func() bool {
		r, err := call(t.Context(), reserve, http.MethodGet, "/readyz", "")
		return err == nil && r.code == http.StatusServiceUnavailable && strings.Contains(r.body, "is a copy")
	})
	equal(t, "a revoke in the copy", onCopy("worker", "messages", "revoke", "--state", "pending", "--yes").status, 0)
	contains(t, "an order in the copy", onCopy("reserve", "order", product, "2").stderr, "is a copy")
	equal(t, "waiting for an order in the copy", onCopy("reserve", "order", product, "2", "--wait").status, 1)
	contains(t, "a resend in the copy", onCopy("worker", "resend", "--now").stderr, "is a copy")
	w.succeed("worker", "consumers", "resume", "sell")
	w.balance(accepted)

	equal(t, "a new identity for the original", w.run(nil, "worker", renew...).status, 2)
	contains(t, "a new identity for the copy", onCopy("worker", renew...).stdout, "Marked 3 inherited messages dead")
	must(t, reserve.WaitReady(t.Context()))
	contains(t, "an order after that", onCopy("reserve", "order", product, "2", "--wait").stdout, "applied")
	// The history that it inherited is not its own to repair.
	repair := w.run(append(copied.settings(), "AMENDS_PEERS=sell="+w.sellURL), "worker", "audit", "--repair")
	equal(t, "a repair from the copy", repair.status, 0)
	equal(t, "the sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), 5)
}

func TestACopyOfSellReplacesItsOriginalOnceThatHasStopped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	w.start("reserve")
	original := w.start("sell")
	w.sellOrders(t, "1")
	copied := w.dumpedCopy(w.sellURL)
	sell := w.launch("sell", copied.settings()...)
	w.awaitFinding(copied.settings(), "copy")

	original.Kill()
	contains(t, "a recheck", w.run(copied.settings(), "worker", "identity", "recheck").stdout, "moved")
	must(t, sell.WaitReady(t.Context()))
	w.sellOrders(t, "1")
	equal(t, "its sales", w.number(copied.db, `SELECT count(*) FROM product_sell`), 2)
}

func TestAPhysicalSnapshotBesideItsOriginalIsAFinding(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	original := w.start("reserve")
	server := testenv.Postgres(t)
	var from, to string
	must(t, w.reserveDB.QueryRowContext(t.Context(), `SHOW data_directory`).Scan(&from))
	empty, err := sql.Open("postgres", server.URL("postgres"))
	must(t, err)
	must(t, empty.QueryRowContext(t.Context(), `SHOW data_directory`).Scan(&to))
	must(t, empty.Close())
	must(t, server.Stop())
	must(t, w.postgres.Stop())
	for _, name := range []string{"base", "global", "pg_wal", "pg_xact"} {
		must(t, os.RemoveAll(filepath.Join(to, name)))
	}
	must(t, exec.CommandContext(t.Context(), "cp", "-Rp", from+"/.", to).Run())
	must(t, w.postgres.Start())
	must(t, server.Start())

	onSnapshot := []string{"AMENDS_DATABASE_URL=" + server.URL("reserve")}
	snapshot := w.start("reserve", onSnapshot...)
	w.awaitFinding(nil, "duplicate")
	w.awaitFinding(onSnapshot, "duplicate")
	must(t, original.WaitReady(t.Context()))
	must(t, snapshot.WaitReady(t.Context()))

	equal(t, "a new identity", w.run(onSnapshot, "worker", "identity", "new", "--force").status, 0)
	if w.succeed("worker", "identity", "show") == w.run(onSnapshot, "worker", "identity", "show").stdout {
		t.Error("they still have one identity")
	}
}
