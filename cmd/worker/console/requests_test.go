package console_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestRetryIsNotOfferedWhileAnEarlierRequestWaits(t *testing.T) {
	s := newSite(t)
	s.startSagas(1)
	harness.Exec(t, s.db, `UPDATE amends.sagas SET status = 'stuck'`)
	const instance, button = "name=check+out&key=order-0", "Retry</button>"
	s.get("/saga?"+instance).is(http.StatusOK, button)

	s.post("/change/saga?verb=retry&"+instance, nil).is(http.StatusOK)

	if strings.Contains(s.get("/saga?"+instance).is(http.StatusOK, "waits for a process").body, button) {
		t.Error("the page offers a second retry")
	}
	s.get("/change/saga?verb=skip&"+instance).is(http.StatusOK, "Nothing to skip")
}
