package main

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/test/harness"
)

func TestStatusNamesEachTroubleWithItsCommand(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a")
	const ago = `now() - interval '10 minutes'`
	for _, c := range []struct {
		// The trouble is a message with these columns, and this statement.
		message, statement string
		person             bool
		want               string
	}{
		{`due_time = '2999-01-01', create_time = '2001-01-01'`, ``, false, "Nothing needs a person"},
		{`state = 'rejected'`, ``, false, "Nothing needs a person"},
		{`due_time = ` + ago, `UPDATE amends.consumers SET paused = true`, false, "worker consumers resume shop"},
		{`failures = 1, error = 'boom', due_time = '2999-01-01'`, ``, false, `(failing): shop has failed 1 message`},
		{`state = 'dead', error = 'boom'`, ``, true, `"boom". Fix the cause, then retry. worker messages retry --consumer shop --state dead`},
		{`state = 'dead', error_code = 'below_horizon'`, ``, true, "--consumer shop --verdict VERDICT"},
		{`consumer = 'it''s; gone'`, ``, true, `worker consumers add 'it'\''s; gone'`},
		{`due_time = ` + ago, ``, true, "no relay is sending. Start one. worker run"},
		{`due_time = ` + ago, `INSERT INTO amends.flows VALUES ('shop', 'Sale', now() + '1h')`, true, "(behind): shop is 10m"},
		{
			`attempt = 9, send_time = now(), due_time = ` + ago,
			`INSERT INTO amends.flows VALUES ('shop', 'Sale', '-infinity'), ('shop', 'Other', now())`, true, "shop has answered no Sale for 10m",
		},
		{`attempt = 1, send_time = ` + ago, `INSERT INTO amends.flows VALUES ('shop', 'Sale')`, true, "The resend job has never run"},
		{`state = 'rejected', due_time = ` + ago, ``, true, "(unsettled): shop has 1 unsettled verdict"},
		{`state = 'rejected', failures = 1, error = 'boom'`, ``, true, "worker messages retry --consumer shop --state unsettled"},
		{`key = NULL`, `INSERT INTO amends.jobs VALUES ('purge', now(), 'disk full')`, true, `failed with "disk full"`},
		{`key = NULL`, `INSERT INTO amends.jobs VALUES ('purge', now() - interval '9 days')`, true, "The purge job is overdue"},
		{`state = 'dead', error = 'no "lamp"'`, ``, true, `error is "no "lamp"".`},
		{`key = NULL`, `UPDATE amends.saga_definitions SET served_time = ` + ago, true, "No process has run version 1 of saga trip for 10m"},
	} {
		harness.Exec(t, d.db, `DELETE FROM amends.outbox; DELETE FROM amends.flows; DELETE FROM amends.jobs;
			UPDATE amends.consumers SET paused = false; UPDATE amends.saga_definitions SET served_time = now();`+c.statement)
		d.put(c.message)
		if got, err := d.run("status --check"); (err != nil) != c.person || !strings.Contains(got, c.want) {
			t.Errorf("with %s; %s\nwant %q, and a person %v; got %v: %s", c.message, c.statement, c.want, c.person, err, got)
		}
	}
}

func TestStatusGroupsErrorsAndFindsTheKeyThatIsStuckAmongMany(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	head := d.put(`state = 'dead', key = 'stuck', error = E'\x1b[2Jboom'`)
	harness.Exec(t, d.db, `
		INSERT INTO amends.outbox (consumer, type, payload, key, error)
		SELECT 'shop', 'Sale', '{}', CASE WHEN n <= 2 THEN 'stuck' WHEN n % 2 = 0 THEN 'busy' ELSE 'key ' || n END,
		       CASE WHEN n % 2 = 1 AND n BETWEEN 3 AND 7 THEN format('order %s of %s is odd', n, gen_random_uuid()) END
		FROM generate_series(1, 5000) n`)

	d.prints("status", `The key "stuck" of shop holds up 2 messages behind a dead one`, "worker messages retry "+head,
		`ERROR 3 `, `WHY stuck 2 `+head+` \x1b[2Jboom busy about 2`)
	d.prints("status --json", `"count":3}`, `"key":"busy","waiting":2`, `"estimated":true`)
}

// screens ends a watch once it has printed twice.
type screens struct {
	text string
	stop func()
}

func (s *screens) Write(p []byte) (int, error) {
	if s.text += string(p); strings.Count(s.text, "\n") == 2 {
		s.stop()
	}
	return len(p), nil
}

func TestWatchRefreshesUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out := &screens{stop: stop}

	harness.Must(t, statusCommand{Watch: true, Every: settings.Duration(time.Millisecond), output: output{JSON: true}}.Run(ctx, &cli.Env{DB: d.db, Stdout: out}))

	if got := strings.Count(out.text, `{"consumers":[{"name":"shop"`); got != 2 {
		t.Errorf("got %d statuses: %s", got, out.text)
	}
	d.fails("status --watch --check", "can't be used together")
}
