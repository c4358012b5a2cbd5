package e2e

import (
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

const oldHistory = `
	INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, payload)
	SELECT days, gen_random_uuid(), now() - days * interval '1 day', now() - days * interval '1 day', 1, 0, false, 'applied', 'sell', 'Old', '{}'
	FROM unnest(ARRAY[1, 30, 100]) days`

func TestProgramsWithNoSettingGoByTheStoredRetention(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("worker", "AMENDS_HISTORY_RETENTION=2160h", "AMENDS_PURGE_SCHEDULE=0 0 29 2 *")
	w.await(w.reserveDB, `SELECT count(*) FROM amends.retentions WHERE retention = '90 days'`, 1)
	w.exec(w.reserveDB, oldHistory)

	reserve := w.start("reserve")
	first := post(t, reserve, order{1, 1}.body(), keyHeader, "k")
	w.exec(w.reserveDB, `UPDATE order_key SET create_time = now() - interval '30 days'`)
	equal(t, "the order under a key of 30 days", post(t, reserve, order{1, 1}.body(), keyHeader, "k").ID, first.ID)

	w.succeed("worker", "purge")
	equal(t, "history rows", w.number(w.reserveDB, `SELECT count(*) FROM amends.history`), 2)
}

func TestAfterAnUpgradeStatusSaysThatNothingIsPurged(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	harness.MigrateAsFirstRelease(t, w.reserveDB)
	w.exec(w.reserveDB, oldHistory)

	w.succeed("worker", "purge")
	equal(t, "history rows", w.number(w.reserveDB, `SELECT count(*) FROM amends.history`), 3)
	status := w.succeed("worker", "status", "--check")
	contains(t, "status", status, "AMENDS_HISTORY_RETENTION=168h worker purge")
	contains(t, "status", status, "AMENDS_INBOX_RETENTION=168h worker purge")

	purge := w.run([]string{"AMENDS_HISTORY_RETENTION=168h", "AMENDS_INBOX_RETENTION=168h"}, "worker", "purge")
	equal(t, "exit status", purge.status, 0)
	equal(t, "history rows", w.number(w.reserveDB, `SELECT count(*) FROM amends.history`), 1)
	equal(t, "status mentions a retention", strings.Contains(w.succeed("worker", "status"), "retention"), false)
}
