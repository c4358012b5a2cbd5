package schema_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestTheFirstReleasesGrantsAndEventsLastThroughTheUpgrade(t *testing.T) {
	db, _ := testenv.Database(t)
	harness.Exec(t, db, `CREATE SCHEMA amends`)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("."), goose.WithTableName("amends.engine_migrations"))
	harness.Must(t, err)
	_, err = provider.UpTo(t.Context(), 4)
	harness.Must(t, err)
	harness.Exec(t, db, `
		DO $$ BEGIN CREATE ROLE early_sender; EXCEPTION WHEN duplicate_object THEN END $$;
		GRANT USAGE ON SCHEMA amends TO early_sender;
		GRANT SELECT ON amends.consumers, amends.routes TO early_sender;
		GRANT INSERT ON amends.outbox, amends.unrouted TO early_sender;
		GRANT USAGE ON SEQUENCE amends.outbox_id TO early_sender;
		INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('mail', 'out', 'back');
		INSERT INTO amends.routes VALUES ('Placed', 'mail');
		SELECT amends.publish('Placed', '1'), amends.publish('Unheard', '2'), amends.send('mail', 'Welcome', '3')`)

	harness.Must(t, schema.Migrate(t.Context(), db))

	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, err := tx.Exec(`
			SET LOCAL ROLE early_sender;
			SELECT amends.send('mail', 'Placed', '4', headers => '{"tenant":"a"}', idempotency_key => 'k'),
			       amends.publish('Unheard', '5', headers => '{"tenant":"a"}', idempotency_key => 'k')
			FROM generate_series(1, 2)`)
		return err
	})
	harness.Expect(t, db, "1 3 4", `SELECT string_agg(payload::text, ' ' ORDER BY id) FROM amends.outbox`)
	harness.Expect(t, db, "1 5", `SELECT string_agg(payload::text, ' ' ORDER BY publish_time) FROM amends.retained_events`)
}
