package jobs_test

import (
	"testing"

	"github.com/amends/amends/jobs"
	"github.com/amends/amends/test/harness"
)

// Every claim reads amends.identity, and a held snapshot keeps each version of its row.
func TestALargePurgeMovesTheHistoryHorizonOnce(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `
		INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, payload)
		SELECT n, gen_random_uuid(), at, at, 1, 0, false, 'applied', 'shop', 'Sale', '{}'
		FROM generate_series(0, 2200) n,
		     LATERAL (SELECT CASE WHEN n = 0 THEN now() ELSE timestamptz '2020-01-01Z' - n * interval '1 second' END) times (at);
		CREATE TABLE moves (horizon timestamptz);
		CREATE FUNCTION note_move() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO moves VALUES (NEW.history_horizon); RETURN NULL; END';
		CREATE TRIGGER note_move AFTER UPDATE ON amends.identity FOR EACH ROW EXECUTE FUNCTION note_move()`)

	purge(t, db, jobs.Config{})

	harness.Expect(t, db, 1, `SELECT count(*) FROM amends.history`)
	harness.Expect(t, db, 1, `SELECT count(*) FROM moves`)
	harness.Expect(t, db, true, `SELECT history_horizon = '2019-12-31 23:59:59Z' FROM amends.identity`)
}
