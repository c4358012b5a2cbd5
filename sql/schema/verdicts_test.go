package schema_test

import (
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestMessagesThatDiedBelowTheHorizonBeforeCodesGetTheirCode(t *testing.T) {
	db, _ := testenv.Database(t)
	harness.Exec(t, db, `CREATE SCHEMA amends`)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("."), goose.WithTableName("amends.engine_migrations"))
	harness.Must(t, err)
	_, err = provider.UpTo(t.Context(), 4)
	harness.Must(t, err)
	const text = "the message's time 2027-02-01T08:30:00.123456Z is below the consumer's purge horizon 2027-02-08T00:00:00Z, " +
		"so whether it was applied is no longer known: find out, and record it with `worker messages resolve`"
	harness.Exec(t, db, `
		INSERT INTO amends.outbox (consumer, type, payload, state, error)
		VALUES ('shop', 'Sale', '{}', 'dead', $1), ('shop', 'Sale', '{}', 'dead', 'no purge horizon is set'),
		       ('shop', 'Sale', '{}', 'dead', 'upstream said: ' || $1)`, text)

	harness.Must(t, schema.Migrate(t.Context(), db))

	harness.Expect(t, db, "below_horizon - -", `SELECT string_agg(coalesce(error_code, '-'), ' ' ORDER BY id) FROM amends.outbox`)
}
