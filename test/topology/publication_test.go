package topology

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/sql/payouts"
	"github.com/amends/amends/sql/reserve"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/sql/sell"
	"github.com/amends/amends/test/harness"
)

// tablesWithoutIdentity lists the tables that a publication would make read-only
// but for inserts. FULL does not count with a json column, which a subscriber
// cannot compare.
const tablesWithoutIdentity = `
	SELECT coalesce(string_agg(c.oid::regclass::text, ' '), '') FROM pg_class c
	WHERE c.relkind = 'r' AND c.relpersistence = 'p'
	  AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
	  AND pg_get_replica_identity_index(c.oid) IS NULL
	  AND (c.relreplident <> 'f' OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND atttypid = 'json'::regtype))`

func TestEveryTableHasAReplicaIdentity(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Must(t, reserve.Migrate(t.Context(), db))
	harness.Must(t, sell.Migrate(t.Context(), db))
	harness.Must(t, payouts.Migrate(t.Context(), db))
	harness.Exec(t, db, `SELECT amends.partition('outbox', 'later', 'public', 'later_outbox'), amends.partition('inbox', 'later', 'public', 'later_inbox')`)
	harness.Expect(t, db, "", tablesWithoutIdentity)

	harness.Exec(t, db, `CREATE TABLE keyless (n integer)`)
	harness.Expect(t, db, "keyless", tablesWithoutIdentity)
}

func TestPurgeWorksUnderAPublicationAndItsSubscriberFollows(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	pg, err := servers.StartPostgres(servers.PostgresOptions{Settings: []string{"wal_level=logical"}})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, pg.Close()) })
	open := func(name string) *sql.DB {
		url, err := pg.CreateDatabase(t.Context(), name)
		harness.Must(t, err)
		db, err := sql.Open("postgres", url)
		harness.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	origin, subscriber := open("origin"), open("subscriber")
	harness.Exec(t, origin, `CREATE PUBLICATION everything FOR ALL TABLES`)
	harness.Must(t, schema.Migrate(t.Context(), origin))
	harness.Must(t, schema.Migrate(t.Context(), subscriber))
	harness.Exec(t, origin, `SELECT pg_create_logical_replication_slot('everything', 'pgoutput')`)
	harness.Exec(t, subscriber, fmt.Sprintf(`CREATE SUBSCRIPTION everything CONNECTION %s PUBLICATION everything
		WITH (create_slot = false, copy_data = false)`, pq.QuoteLiteral(pg.URL("origin"))))

	harness.Exec(t, origin, `
		INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, verdict, consumer, type, payload)
		VALUES (1, gen_random_uuid(), now(), 1, 0, false, 'applied', 'shop', 'Sale', '{}');
		SELECT amends.publish('Unheard', '{}')`)
	const rows = `SELECT (SELECT count(*) FROM amends.history) + (SELECT count(*) FROM amends.unrouted)`
	harness.Await(t, subscriber, 2, rows)

	_, err = jobs.Purge(t.Context(), origin, jobs.Config{HistoryRetention: 1})
	harness.Must(t, err)
	harness.Expect(t, origin, 0, rows)
	harness.Await(t, subscriber, 0, rows)
}
