package main

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestStatusJudgesAJobByTheScheduleThatIsSet(t *testing.T) {
	d := newOperator(t)
	for _, c := range []struct {
		schedule, ago string
		overdue       bool
	}{
		{"@daily", "9 days", true},
		{"@daily", "3 days", true},
		{"10m", "1 hour", true},
		{"720h", "9 days", false},
		{"", "9 days", true},
		{"", "1 day", false},
	} {
		t.Setenv("AMENDS_PURGE_SCHEDULE", c.schedule)
		harness.Exec(t, d.db, `DELETE FROM amends.jobs`)
		harness.Exec(t, d.db, `INSERT INTO amends.jobs (name, run_time) VALUES ('purge', now() - $1::interval)`, c.ago)
		got, err := d.run("status --check")
		if (err != nil) != c.overdue || strings.Contains(got, "The purge job is overdue") != c.overdue {
			t.Errorf("%+v: got %v: %s", c, err, got)
		}
	}
}

func TestWatchSaysWhenItIsOutOfDateAndRecovers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := newOperator(t)
	var screen, log testenv.Log
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		watch := statusCommand{Watch: true, Every: settings.Duration(50 * time.Millisecond)}
		if err := watch.Run(ctx, &cli.Env{DB: d.db, Stdout: &screen, Log: log.Logger()}); err != nil {
			t.Errorf("the watch ended with %v", err)
		}
	})
	testenv.Eventually(t, "a status is shown", func() bool { return screen.Has("Nothing needs a person") })

	freeze := harness.Begin(t, d.db)
	_, err := freeze.ExecContext(ctx, `ALTER TABLE amends.jobs RENAME TO gone`)
	harness.Must(t, err)
	testenv.Eventually(t, "a late answer is reported", func() bool { return log.Has("out of date", "has not answered") })
	harness.Must(t, freeze.Commit())
	testenv.Eventually(t, "a failure is reported", func() bool { return log.Has("out of date", "cannot refresh") })

	d.put(`state = 'dead'`)
	harness.Exec(t, d.db, `ALTER TABLE amends.gone RENAME TO jobs`)
	testenv.Eventually(t, "a fresh status is shown", func() bool { return screen.Has("shop has 1 dead message") })
}
