package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestAScheduleIsShownPausedResumedAndRun(t *testing.T) {
	s := newSite(t)
	harness.Exec(t, s.db, `
		INSERT INTO amends.schedules (name, cron, consumer, type, payload, next_time)
		VALUES ('<b>&', '@yearly', 'shop', 'Report', 'null', '2999-01-01Z')`)
	path := "/change/schedule?name=" + url.QueryEscape("<b>&")
	s.get("/jobs").is(http.StatusOK, "&lt;b&gt;&amp;", "@yearly", "2999-01-01", `value="pause"`, path)

	s.send(http.MethodPost, path+"&verb=pause", nil, "Authorization", "Bearer "+readToken).is(http.StatusForbidden)
	s.post(path, url.Values{"verb": {"pause"}}).is(http.StatusOK, "Paused")
	s.post(path, url.Values{"verb": {"pause"}}).is(http.StatusOK, "Nothing was changed", "paused already")
	s.get("/jobs").is(http.StatusOK, `value="resume"`)
	s.post(path, url.Values{"verb": {"resume"}}).is(http.StatusOK, "Resumed")
	s.post(path, url.Values{"verb": {"resume"}}).is(http.StatusOK, "Nothing was changed", "not paused")
	s.get(path).is(http.StatusOK, "Run this schedule now?")
	harness.Expect(t, s.db, 0, `SELECT count(*) FROM amends.outbox`)
	s.post(path, url.Values{"verb": {"run"}}).is(http.StatusOK, "Sent")
	s.post("/change/schedule?name=other&verb=run", nil).is(http.StatusBadRequest, "unknown")

	harness.Expect(t, s.db, 1, `SELECT count(*) FROM amends.outbox`)
	harness.Expect(t, s.db, "pause resume run", `SELECT string_agg(verb, ' ' ORDER BY id) FROM amends.actions`)
}
