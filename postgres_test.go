package amends_test

import (
	"strings"
	"testing"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestOpenPostgresRefusesBadInputWithoutShowingThePassword(t *testing.T) {
	for _, url := range []string{"", "postgres://me:secret%zz@localhost/db", "postgres://me:secret/x@localhost/db"} {
		if _, err := amends.OpenPostgres(url); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", url, err)
		}
	}
	_, err := amends.OpenPostgres("postgres:///db", amends.PoolSize(0))
	wantError(t, err, "pool size")
	_, err = amends.OpenPostgres("postgres:///db", amends.IOTimeout(0))
	wantError(t, err, "I/O timeout")
}

func TestTheIOTimeoutLimitsStatementsButNotMigrations(t *testing.T) {
	admin, url := testenv.Database(t)
	harness.Exec(t, admin, `
		CREATE SEQUENCE calls;
		CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql AS
			$$ BEGIN IF nextval('public.calls') = 1 THEN PERFORM pg_sleep(1); END IF; END $$;
		CREATE EVENT TRIGGER slow ON ddl_command_start WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION slow()`)
	db, err := amends.OpenPostgres(url, amends.IOTimeout(200*time.Millisecond))
	harness.Must(t, err)
	defer db.Close()

	harness.Must(t, amends.Migrate(t.Context(), db))

	if _, err := db.ExecContext(t.Context(), `SELECT pg_sleep(60)`); !amends.IsOutage(err) {
		t.Errorf("a silent server gave %v, want an outage", err)
	}
}
