package jobs_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

const day = 24 * time.Hour

// addOldRows adds a history row and an inbox row that are 1, 30 and 100 days old.
func addOldRows(t *testing.T, db *sql.DB) {
	harness.Exec(t, db, `
		INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, payload)
		SELECT days, gen_random_uuid(), now() - days * interval '1 day', now() - days * interval '1 day', 1, 0, false, 'applied', 'shop', 'Sale', '{}'
		FROM unnest(ARRAY[1, 30, 100]) days;
		INSERT INTO amends.sources (consumer, source, oldest) VALUES ('shop', gen_random_uuid(), now());
		INSERT INTO amends.inbox (message_id, source, message_time, consumer, type, verdict)
		SELECT message_id, source, settle_time, 'shop', 'Sale', 'applied' FROM amends.history, amends.sources`)
}

func expectRows(t *testing.T, db *sql.DB, history, inbox int) {
	t.Helper()
	harness.Expect(t, db, history, `SELECT count(*) FROM amends.history`)
	harness.Expect(t, db, inbox, `SELECT count(*) FROM amends.inbox`)
}

func purge(t *testing.T, db *sql.DB, config jobs.Config) {
	t.Helper()
	_, err := jobs.Purge(t.Context(), db, config)
	harness.Must(t, err)
}

func schedule(t *testing.T, db *sql.DB, config jobs.Config) {
	config.Logger = testenv.Logger(t)
	scheduler, err := jobs.New(db, config)
	harness.Must(t, err)
	harness.Start(t, scheduler)
}

func TestANewDatabaseKeepsAWeek(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	addOldRows(t, db)
	purge(t, db, jobs.Config{})
	expectRows(t, db, 1, 1)
	harness.Expect(t, db, 2, `SELECT count(*) FROM amends.retentions WHERE retention = '7 days'`)
}

func TestADefaultNeverOverridesARetentionThatAWorkerStoredAtStart(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	addOldRows(t, db)
	schedule(t, db, jobs.Config{Purge: "0 0 29 2 *", HistoryRetention: 90 * day, InboxRetention: 200 * day})
	harness.Await(t, db, 2, `SELECT count(*) FROM amends.retentions WHERE retention > '7 days'`)

	harness.Must(t, schema.Migrate(t.Context(), db))
	purge(t, db, jobs.Config{})
	expectRows(t, db, 2, 3)
}

func TestTheLatestExplicitRetentionWinsOverARunningWorkers(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	schedule(t, db, jobs.Config{Purge: "20ms", HistoryRetention: time.Hour, InboxRetention: 50 * day})
	awaitPasses := func() {
		for range 2 {
			harness.Await(t, db, true, `SELECT count(*) > 0 FROM amends.jobs WHERE run_time > $1`, harness.Value[time.Time](t, db, `SELECT now()`))
		}
	}
	awaitPasses()

	purge(t, db, jobs.Config{HistoryRetention: 90 * day})
	awaitPasses()
	addOldRows(t, db)
	awaitPasses()
	expectRows(t, db, 2, 2)
}

func TestAnUpgradedDatabaseKeepsEverythingUntilARetentionIsStored(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	harness.MigrateAsFirstRelease(t, db)
	addOldRows(t, db)
	harness.Must(t, schema.Migrate(t.Context(), db))

	purge(t, db, jobs.Config{})
	expectRows(t, db, 3, 3)
	purge(t, db, jobs.Config{HistoryRetention: 90 * day})
	expectRows(t, db, 2, 3)
	harness.Must(t, jobs.StoreRetentions(t.Context(), db, jobs.Config{InboxRetention: 7 * day}))
	purge(t, db, jobs.Config{})
	expectRows(t, db, 2, 1)
}
