package recurring_test

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The schedules here are yearly, so that no tick comes while a test runs.
const (
	thisYear  = `date_trunc('year', now(), 'UTC')`
	countSent = `SELECT count(*) FROM amends.outbox`
)

type fixture struct {
	t  *testing.T
	db *sql.DB
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 's', 'r')`)
	return fixture{t, db}
}

func (f fixture) declare(name, cron string, catchUp bool) {
	f.t.Helper()
	d := recurring.Declaration{Name: name, Cron: cron, CatchUp: catchUp, Consumer: "shop", Message: message.Message{Type: "Report"}}
	harness.Must(f.t, pg.New(f.db, pg.Options{}).InTx(f.t.Context(), func(tx *pg.Tx) error { return recurring.Declare(f.t.Context(), tx, d) }))
}

// miss makes the last n ticks of every schedule due.
func (f fixture) miss(n int) {
	harness.Exec(f.t, f.db, `UPDATE amends.schedules SET next_time = (`+thisYear+` AT TIME ZONE 'UTC' - make_interval(years => $1 - 1)) AT TIME ZONE 'UTC'`, n)
}

func (f fixture) sendDue() error {
	return recurring.NewRunner(pg.New(f.db, pg.Options{}), testenv.Logger(f.t)).SendDue(f.t.Context())
}

func TestAfterDowntimeRivalsSendEachTickOnce(t *testing.T) {
	f := newFixture(t)
	f.declare("latest", "@yearly", false)
	f.declare("all", "@yearly", true)
	f.miss(450)

	var rivals errgroup.Group
	for range 6 {
		rivals.Go(f.sendDue)
	}
	harness.Must(t, rivals.Wait())

	harness.Expect(t, f.db, 451, countSent)
	harness.Expect(t, f.db, 450, `SELECT count(DISTINCT correlation_id) FROM amends.outbox WHERE correlation_id LIKE 'schedule:all@%'`)
	harness.Expect(t, f.db, true, `SELECT split_part(correlation_id, '@', 2)::timestamptz = `+thisYear+` FROM amends.outbox WHERE correlation_id LIKE 'schedule:latest@%'`)
	harness.Expect(t, f.db, 100, `SELECT max(n) FROM (SELECT count(*) AS n FROM amends.outbox GROUP BY xmin::text) batches`)
	harness.Expect(t, f.db, 2, `SELECT count(*) FROM amends.schedules WHERE next_time > now() AND last_time <= now()`)
}

func TestDeclaringAgainKeepsTheNextRunAndThePause(t *testing.T) {
	f := newFixture(t)
	f.declare("report", "@yearly", false)
	f.miss(1)
	harness.Exec(t, f.db, `UPDATE amends.schedules SET paused = true`)

	f.declare("report", " @yearly ", true)
	harness.Must(t, f.sendDue())
	harness.Expect(t, f.db, 0, countSent)
	harness.Expect(t, f.db, true, `SELECT paused AND catch_up AND next_time = `+thisYear+` FROM amends.schedules`)

	f.declare("report", "0 0 4 7 *", true)
	harness.Expect(t, f.db, "07-04", `SELECT to_char(next_time AT TIME ZONE 'UTC', 'MM-DD') FROM amends.schedules WHERE paused`)
}

func TestAFailingScheduleKeepsItsTickAndStarvesNoOther(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"zone", "consumer", "refused", "locked", "well"} {
		f.declare(name, "@yearly", false)
	}
	f.miss(1)
	harness.Exec(t, f.db, `
		UPDATE amends.schedules SET cron = 'TZ=Mars/Base @yearly' WHERE name = 'zone';
		UPDATE amends.schedules SET consumer = 'gone' WHERE name = 'consumer';
		ALTER TABLE amends.outbox ADD CONSTRAINT refusal CHECK (correlation_id NOT LIKE '%refused%')`)
	lock := harness.Begin(t, f.db)
	_, err := lock.Exec(`SELECT FROM amends.schedules WHERE name = 'locked' FOR UPDATE`)
	harness.Must(t, err)

	harness.Must(t, f.sendDue())

	harness.Expect(t, f.db, 1, countSent)
	for name, cause := range map[string]string{"zone": "unknown time zone Mars/Base", "consumer": `undeclared consumer "gone"`, "refused": "refusal"} {
		if got := harness.Value[string](t, f.db, `SELECT error FROM amends.schedules WHERE name = $1`, name); !strings.Contains(got, cause) {
			t.Errorf("%s has the error %q, want %q", name, got, cause)
		}
	}

	harness.Must(t, lock.Rollback())
	harness.Exec(t, f.db, `UPDATE amends.schedules SET cron = '@yearly', consumer = 'shop'; ALTER TABLE amends.outbox DROP CONSTRAINT refusal`)
	harness.Must(t, f.sendDue())
	harness.Expect(t, f.db, 5, countSent)
	harness.Expect(t, f.db, 0, `SELECT count(error) FROM amends.schedules`)
}

func TestACopySendsNoTick(t *testing.T) {
	f := newFixture(t)
	f.declare("report", "@yearly", false)
	f.miss(1)
	harness.Exec(t, f.db, `UPDATE amends.identity SET database_oid = 1`)

	if err := f.sendDue(); !errors.Is(err, recurring.ErrMoved) {
		t.Errorf("got %v, want ErrMoved", err)
	}

	harness.Expect(t, f.db, 0, countSent)
	harness.Expect(t, f.db, true, `SELECT error IS NULL AND next_time < now() FROM amends.schedules`)
}
