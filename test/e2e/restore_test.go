package e2e

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/testenv"
)

// client runs one of PostgreSQL's own programs.
func (w *world) client(program string, args ...string) {
	w.t.Helper()
	path, err := w.postgres.Program(program)
	must(w.t, err)
	if said, err := exec.CommandContext(w.t.Context(), path, args...).CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v: %s", program, err, said)
	}
}

// awaitSubscribers waits until worker status says want of a consumer's subscribers.
// One run may say nothing of them, as it gives Redis only two seconds.
func (w *world) awaitSubscribers(want string, flags ...string) {
	w.t.Helper()
	testenv.Eventually(w.t, "worker status to say "+want, func() bool {
		return strings.Contains(w.succeed("worker", append([]string{"status"}, flags...)...), want)
	})
}

func TestAnAuditFindsTheSalesThatARestoreLostAndRepairsTheBooks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := breakableWorld(t)
	peers := []string{"AMENDS_PEERS=sell=" + w.sellURL}
	sell := w.start("sell")
	w.start("reserve")
	place := func() orders {
		placed := printed(t, w.succeed("reserve", "order", product, "2", "--customer", "7", "--count", "20", "--wait"), order{2, 7})
		maps.Copy(placed, printed(t, w.succeed("reserve", "order", product, "3", "--customer", "13", "--count", "5", "--wait"), order{3, blockedCustomer}))
		return placed
	}
	accepted := place()
	dump := filepath.Join(t.TempDir(), "sell.dump")
	w.client("pg_dump", "--format=custom", "--file", dump, w.sellURL)
	lost := place()
	maps.Copy(accepted, lost)
	w.balance(accepted)
	equal(t, "an audit of sound books", w.run(peers, "worker", "audit").status, 0)
	w.awaitSubscribers(`"subscribed":true`, "--json")

	sell.Kill()
	must(t, w.postgres.DropDatabase(t.Context(), "sell"))
	one := w.succeed("reserve", "order", product, "2", "--customer", "7")
	maps.Copy(accepted, printed(t, one, order{2, 7}))
	w.awaitSubscribers("Nobody is subscribed as sell")
	trace := w.run(peers, "worker", "trace", strings.TrimSpace(one))
	contains(t, "a trace without its peer", trace.stdout, "Sent ProductMessage to sell")
	contains(t, "a trace without its peer", strings.Join(strings.Fields(trace.stdout), " "), "sell Its database could not be read")
	contains(t, "an audit without its peer", w.run(peers, "worker", "audit").stderr, "cannot audit sell")
	equal(t, "an audit with no peers", w.run(nil, "worker", "audit").status, 2)
	_, err := w.postgres.CreateDatabase(t.Context(), "sell")
	must(t, err)
	w.client("pg_restore", "--dbname", w.sellURL, dump)
	// It would now sell what it had rejected, for which the stock is back.
	w.exec(w.sellDB, `DELETE FROM blocked_customer`)
	w.start("sell")

	audit := w.run(peers, "worker", "audit", "--json")
	equal(t, "an audit after the restore", audit.status, 1)
	var found struct{ Discrepancies []struct{ ID uuid.UUID } }
	must(t, json.Unmarshal([]byte(audit.stdout), &found))
	listed := orders{}
	for _, d := range found.Discrepancies {
		listed[d.ID] = accepted[d.ID]
	}
	if len(found.Discrepancies) != len(lost) || !maps.Equal(listed, lost) {
		t.Errorf("want the %d lost orders, got %s", len(lost), audit.stdout)
	}

	repair := w.run(peers, "worker", "audit", "--repair")
	if repair.status != 0 || strings.Count(repair.stdout, "repaired:") != len(lost) {
		t.Errorf("repair: %+v", repair)
	}
	w.succeed("worker", "resend", "--now")
	w.balance(accepted)
	equal(t, "an audit after the repair", w.run(peers, "worker", "audit").status, 0)
}
