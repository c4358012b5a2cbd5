package main

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestOnlyAChangeThatDoesSomethingIsRecorded(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	check := func(line string, changes bool) {
		t.Helper()
		harness.Exec(t, d.db, `DELETE FROM amends.actions`)
		got, err := d.run(line)
		recorded := harness.Value[bool](t, d.db, `SELECT EXISTS (SELECT FROM amends.actions)`)
		if err != nil || recorded != changes || strings.Contains(got, nothingChanged) == changes {
			t.Errorf("worker %s: want a change: %t, recorded: %t, got %v: %s", line, changes, recorded, err, got)
		}
	}
	const add = "schedules add nightly --consumer shop --type Sale --cron "
	for _, line := range []string{
		"consumers add mail", "consumers add mail --max-failures 3", "consumers route mail Placed", "consumers route mail Placed Paid",
		"consumers pause mail", "consumers resume mail",
		add + "1h", add + "2h", add + "2h --payload 1", add + "2h --payload 1 --header tenant=a",
		"schedules pause nightly", "schedules resume nightly",
	} {
		check(line, true)
		check(line, false)
	}
	// These do work that the consumer's or the schedule's settings do not show.
	for _, line := range []string{"consumers route mail Placed --since 1h", "consumers pair mail", "schedules run nightly"} {
		check(line, true)
		check(line, true)
	}
}

func TestActionsAreFoundByWhatTheListShows(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a")
	d.prints("sagas cancel trip a", "trip")
	d.prints("messages retry "+d.put(`state = 'dead'`)+" "+d.put(`state = 'dead'`), "Retried 2")
	for _, filter := range []string{"--search cancel", "--search SAGA", "--verb Cancel", "--kind saga"} {
		d.prints("actions "+filter, "cancel saga trip a")
	}
	d.prints("actions --search messages", "retry 2 messages")
	d.fails("actions --kind sagas", `want one of message, saga, consumer, schedule, handler, database, not "sagas"`)
	d.fails("actions --verb cancelled", "want one of add, cancel,")
	for _, filter := range []string{"--search nothing", "--verb skip", "--kind handler"} {
		d.prints("actions "+filter, "No action matches.")
	}
	harness.Exec(t, d.db, `DELETE FROM amends.actions`)
	d.prints("actions", "No action is on record.")
}
