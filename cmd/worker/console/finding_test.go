package console_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestASearchFindsWhatThePagesShow(t *testing.T) {
	s := newSite(t)
	s.dead(3, "shop", "Hay")
	id := s.dead(1, "shop", "Needle")
	failure := strings.Repeat("no \"price\" for 100% of\nit ", 20)
	harness.Exec(t, s.db, `UPDATE amends.outbox SET error = $2, payload = '{"Customer":9002,"Product":"12\" plate","Shop":"A\u0026B"}' WHERE message_id = $1`, id, failure)
	for _, state := range []string{"dead", "settled"} {
		for _, text := range []string{id[28:], `"Customer": 9002`, `12" plate`, `12\" plate`, "a&b", failure, strings.ReplaceAll(failure, "\n", " ")} {
			if got := s.listed("/messages?state=" + state + "&q=" + url.QueryEscape(text)); !slices.Equal(got, []string{id}) {
				t.Errorf("%s, %.40q: got %v", state, text, got)
			}
		}
		short := url.QueryEscape("…" + id[28:])
		s.get("/messages?q="+short).is(http.StatusSeeOther, id)
		s.get("/trace?id="+short).is(http.StatusOK, "Sent Needle to shop")
		harness.Exec(t, s.db, settleAll)
	}
}

func TestSettledMessagesAreInTheOrderInWhichTheySettled(t *testing.T) {
	s := newSite(t)
	s.dead(120, "shop", "Sale")
	harness.Exec(t, s.db, settleAll)
	harness.Exec(t, s.db, `UPDATE amends.history SET settle_time = now() - id % 7 * interval '1 minute'`)
	want := harness.Value[string](t, s.db, `SELECT string_agg(message_id::text, ' ' ORDER BY settle_time DESC, message_id DESC) FROM amends.history`)
	if got := s.listed("/messages?state=settled"); !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got %d messages, want 120 in order", len(got))
	}
}

// pages follows a list through all of its pages, and returns what a pattern matches.
func (s site) pages(path, pattern string) (found []string) {
	s.t.Helper()
	for next := []string{path}; len(next) > 0; {
		a := s.get(next[0]).is(http.StatusOK)
		found, next = append(found, a.find(pattern)...), a.find(`rel="next" href="([^"]+)`)
	}
	return found
}

// startSagas starts instances that nothing runs, and returns their keys.
func (s site) startSagas(n int) (keys []string) {
	checkout, err := saga.Register(s.t.Context(), saga.New(s.db, saga.Config{}), saga.Steps[order]{
		Name: "check out", Steps: []saga.Step[order]{{Name: "pay", Do: saga.Local(nothing)}},
	})
	harness.Must(s.t, err)
	harness.InTx(s.t, s.db, func(tx *sql.Tx) error {
		for i := range n {
			keys = append(keys, fmt.Sprint("order-", i))
			if _, err := checkout.Start(s.t.Context(), tx, keys[i], order{}); err != nil {
				return err
			}
		}
		return nil
	})
	return keys
}

func TestEverySagaCanBeFound(t *testing.T) {
	s := newSite(t)
	keys := s.startSagas(120)
	newest := slices.Clone(keys)
	slices.Reverse(newest)
	for query, want := range map[string][]string{
		"status=running": newest, "order=oldest": keys, "key=DER-11&order=oldest": append([]string{"order-11"}, keys[110:]...),
	} {
		if got := s.pages("/sagas?"+query, `class="key">([^<]+)`); !slices.Equal(got, want) {
			t.Errorf("%s: got %v", query, got)
		}
	}
	s.get("/sagas?after=x").is(http.StatusBadRequest, "earlier page")
}

func TestABulkChangeIsOneActionThatOpens(t *testing.T) {
	s := newSite(t)
	harness.Exec(t, s.db, `INSERT INTO amends.actions (operator, verb, kind, subject) SELECT 'ops', 'pause', 'consumer', i FROM generate_series(1, 60) i`)
	s.dead(600, "shop", "Sale")
	id := s.dead(10, "mail", "Sale")
	s.post(retryDead, nil).is(http.StatusOK, "Retried 610 messages.")

	const verb = `class="lead">(\w+)`
	batch := s.get("/actions").is(http.StatusOK, "610 messages").find(`class="batch" href="([^"]+)`)[0]
	for path, want := range map[string]int{"/actions": 61, batch: 610, "/actions?verb=retry": 1, "/actions?kind=consumer": 60, "/actions?q=" + id: 1} {
		if got := len(s.pages(path, verb)); got != want {
			t.Errorf("%s lists %d actions, want %d", path, got, want)
		}
	}
	s.get("/actions?verb=retried").is(http.StatusBadRequest, "want one of")
}

func TestASelectionThatIsTooLongForAnAddressStillLimitsAChange(t *testing.T) {
	s := newSite(t)
	s.dead(3000, "shop", "Sale")
	harness.Exec(t, s.db, `UPDATE amends.outbox SET state = 'pending' WHERE id % 2 = 0`)
	question := s.get(retryDead).is(http.StatusOK, "Retry 1,500 messages?")
	harness.Exec(t, s.db, `UPDATE amends.outbox SET state = 'dead'; DELETE FROM amends.outbox WHERE id = 1`)
	s.post(question.find(`action="(/change[^"]+)`)[0], url.Values{"counted": question.find(`name="counted" value="([^"]+)`)}).
		is(http.StatusOK, "Retried 1,499 messages, and skipped 1 message")
	harness.Expect(t, s.db, 1500, countDead)
}

func TestAChangeThatWouldDoNothingIsNeitherOfferedNorRecorded(t *testing.T) {
	s := newSite(t)
	id := s.dead(1, "shop", "Sale")
	revoke := "/change/messages?verb=revoke&message=" + id
	s.post(revoke, nil).is(http.StatusOK)
	s.post(revoke, nil).is(http.StatusConflict, "Nothing was changed", "revoked already")
	delayed := harness.Value[string](t, s.db, `SELECT amends.send('mail', 'Later', '{}', not_before => '2999-01-01')`)

	s.startSagas(4)
	harness.Exec(t, s.db, `
		UPDATE amends.sagas SET status = 'compensating' WHERE key = 'order-1';
		UPDATE amends.sagas SET status = 'stuck', progress = '{"turned": true}' WHERE key = 'order-2';
		UPDATE amends.sagas SET progress = '{"pivoted": true}' WHERE key = 'order-3'`)
	s.post("/change/saga?verb=cancel&name=check+out&key=order-0", nil).is(http.StatusOK)
	absent := map[string]string{"/messages/" + id: `value="revoke"`, "/messages/" + delayed: `value="retry"`, revoke: `id="confirm"`}
	for i := range 4 {
		instance := fmt.Sprint("name=check+out&key=order-", i)
		s.post("/change/saga?verb=cancel&"+instance, nil).is(http.StatusConflict, "Nothing was changed")
		absent["/saga?"+instance] = `id="cancel"`
	}
	for path, button := range absent {
		if strings.Contains(s.get(path).is(http.StatusOK).body, button) {
			t.Errorf("%s offers %s", path, button)
		}
	}
	harness.Expect(t, s.db, 2, `SELECT count(*) FROM amends.actions`)
	s.get("/actions").is(http.StatusOK, `href="/saga?key=order-0&amp;name=check&#43;out"`)
}

func TestThePendingTileAccountsForAllThatItOpens(t *testing.T) {
	s := newSite(t)
	harness.Exec(t, s.db, `SELECT amends.send('shop', 'Sale', '{}') FROM generate_series(1, 2)`)
	s.get("/").is(http.StatusOK, "<b>2</b>awaiting a verdict</a>")
	harness.Exec(t, s.db, `SELECT amends.send(name, 'Later', '{}', not_before => '2999-01-01') FROM amends.consumers`)
	s.get("/").is(http.StatusOK, "<b>2</b>awaiting a verdict, plus 2 delayed</a>")
	s.get("/messages?state=pending").is(http.StatusOK, "4 messages")
}
