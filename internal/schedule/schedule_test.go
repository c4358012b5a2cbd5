package schedule

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
)

func TestASchedulesFormIsChecked(t *testing.T) {
	for _, text := range []string{"1s", " 10m ", "*/5 * * * *", "*/2  * * * * *", "0 3 * * 7", "@hourly", "@every 2s", "TZ=Europe/Berlin 30 2 * * *"} {
		if _, err := Parse(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"", "0s", "-1s", "5", "soon", "TZ=UTC", "TZ=UTC ", "CRON_TZ=UTC", "TZ=Nowhere * * * * *", "* * *", "61 * * * *", "0 0 30 2 *", "@never"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestATimeThatTheClocksJumpOverIsNotSkipped(t *testing.T) {
	// NextRuns gives the scheduler only a second to answer, so the clock is virtual.
	synctest.Test(t, func(t *testing.T) {
		s, err := Parse("TZ=Europe/Berlin 30 2 * * *")
		if err != nil {
			t.Fatal(err)
		}
		cron, err := gocron.NewScheduler(gocron.WithLocation(time.UTC))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = cron.Shutdown() }()
		eve := time.Date(2200, time.March, 29, 1, 30, 0, 0, time.UTC) // Berlin's clocks go forward on the 30th.
		job, err := cron.NewJob(s.Definition(), gocron.NewTask(func() {}), append(s.Options(), gocron.WithStartAt(gocron.WithStartDateTime(eve)))...)
		if err != nil {
			t.Fatal(err)
		}
		cron.Start()
		if runs, err := job.NextRuns(2); err != nil || len(runs) != 2 || runs[1].UTC().Day() != 30 {
			t.Errorf("got %v, %v; want the second run on the 30th", runs, err)
		}
	})
}
