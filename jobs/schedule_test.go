package jobs

import "testing"

func TestASchedulesFormIsChecked(t *testing.T) {
	for _, text := range []string{"1s", " 10m ", "*/5 * * * *", "*/2  * * * * *", "@hourly", "@every 2s", "TZ=Europe/Berlin 30 2 * * *"} {
		if err := CheckSchedule(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"", "0s", "-1s", "5", "soon", "TZ=UTC", "TZ=UTC ", "CRON_TZ=UTC", "TZ=Nowhere * * * * *", "* * *", "61 * * * *", "0 0 30 2 *", "@never"} {
		if CheckSchedule(text) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
