package main

import (
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestAnOperatorManagesASchedule(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	const add = `schedules add report --cron @yearly --consumer shop --type Sale --payload {"N":1}`
	d.prints("schedules list --json", `{"schedules":[]}`)
	d.prints(add, "report @yearly shop Sale no never", "-01-01")
	d.prints("schedules pause report", "never paused")
	d.prints(add, "never paused")
	d.prints("status", "The schedule report is paused", "worker schedules resume report")

	d.prints("schedules run report", "Sent message")
	harness.Expect(t, d.db, `{"N":1}`, `SELECT payload::text FROM amends.outbox`)

	harness.Exec(t, d.db, `UPDATE amends.schedules SET next_time = '2020-01-01Z'`)
	d.prints("schedules resume report --json", `"paused":false`, `"last_run"`, `"next_run"`)
	harness.Expect(t, d.db, true, `SELECT next_time > now() FROM amends.schedules`)

	d.prints("schedules remove report", "Removed")
	d.prints("schedules list", "no schedules")
	harness.Expect(t, d.db, "add pause run resume remove", `SELECT string_agg(verb, ' ' ORDER BY id) FROM amends.actions WHERE kind = 'schedule'`)
}

func TestAnOverdueScheduleIsAFinding(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.prints("schedules add report --cron @yearly --consumer shop --type Sale", "report")
	d.prints("status --check", "Nothing needs a person", "LAST RUN NEXT RUN", "report @yearly")

	harness.Exec(t, d.db, `UPDATE amends.schedules SET next_time = '2020-01-01Z'`)
	d.fails("status --check", "needs a person")
	d.prints("status", "Problem (schedule)", "no process has sent")

	harness.Exec(t, d.db, `UPDATE amends.schedules SET error = 'unknown time zone Mars'`)
	d.prints("status", `fails with "unknown time zone Mars"`)
}

func TestABadScheduleCommandChangesNothing(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	for line, cause := range map[string]string{
		"add report --cron nightly --consumer shop --type Sale":                   "nor a cron expression",
		"add report --cron 1h --consumer nobody --type Sale":                      `undeclared consumer "nobody"`,
		"add report --cron 1h --consumer shop --type Sale --payload {":            "want JSON",
		"add report --cron 1h --consumer shop --type Sale --payload=":             "want JSON",
		"add report --cron 1h --consumer shop --type Sale --payload \"\xff\xfe\"": "UTF-8",
		"add \xff --cron 1h --consumer shop --type Sale":                          "UTF-8",
		"add report --cron 1h --consumer shop --type \xff":                        "UTF-8",
		"add report --cron 1h --consumer shop --type Sale --header a=\xff":        "UTF-8",
		"add report --cron 1h --consumer shop --type Sale --header a":             "NAME=VALUE",
		"pause report":  "unknown",
		"resume report": "unknown",
		"run report":    "unknown",
		"remove report": "unknown",
	} {
		d.fails("schedules "+line, cause)
	}
	harness.Expect(t, d.db, 0, `SELECT count(*) FROM amends.actions WHERE kind = 'schedule'`)
}

func TestReplacingAScheduleKeepsItsHeadersUnlessGivenOthers(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	const add = "schedules add report --consumer shop --type Sale "
	d.prints(add+"--cron @yearly --header tenant=a,b --header user=7", "tenant=a,b user=7")
	d.prints(add+"--cron @monthly --json", `"headers":{"tenant":"a,b","user":"7"}`)
	d.prints(add+"--cron @monthly --header tenant=c --json", `"headers":{"tenant":"c"}`)
	d.prints("schedules run report", "Sent message")
	harness.Expect(t, d.db, `{"tenant": "c"}`, `SELECT headers::text FROM amends.outbox`)
}
