package admin

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestAStandbyThatHoldsVacuumBackIsNamedWithOrWithoutASlot(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	ctx := t.Context()
	open := func(url string) *sql.DB {
		db, err := sql.Open("postgres", url)
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, db.Close()) })
		return db
	}
	primary := testenv.Postgres(t)
	url, err := primary.CreateDatabase(ctx, "shop")
	harness.Must(t, err)
	db := open(url)
	harness.Must(t, schema.Migrate(ctx, db))
	standby := testenv.Standby(t, primary)
	harness.Must(t, standby.Set(ctx, "wal_receiver_status_interval", "1s"))
	harness.Must(t, standby.Set(ctx, "hot_standby_feedback", "on"))
	client := New(db, Config{})
	client.longTransaction = 0

	report, err := open(standby.URL("shop")).BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	harness.Must(t, err)
	_, err = report.ExecContext(ctx, `SELECT FROM amends.history`)
	harness.Must(t, err)
	harness.Exec(t, db, settleOne)
	testenv.Eventually(t, "the standby is found", func() bool { return strings.Contains(findings(t, client, "vacuum"), "The standby") })

	harness.Exec(t, db, `SELECT pg_create_physical_replication_slot('reports', true)`)
	harness.Must(t, standby.Set(ctx, "primary_slot_name", "reports"))
	testenv.Eventually(t, "its slot is found instead", func() bool {
		got := findings(t, client, "vacuum")
		return strings.Contains(got, `The replication slot "reports" has held vacuum back`) && !strings.Contains(got, "The standby")
	})

	harness.Must(t, report.Rollback())
	testenv.Eventually(t, "the finding has gone", func() bool { return findings(t, client, "vacuum") == "" })
}
