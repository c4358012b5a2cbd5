package console_test

import (
	"database/sql"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// find returns what the group of a pattern matches, each time.
func (a answer) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(a.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// listed follows a list through all of its pages, and returns the messages' ids.
func (s site) listed(path string) (ids []string) {
	s.t.Helper()
	for next := []string{path}; len(next) > 0; {
		a := s.get(next[0]).is(http.StatusOK)
		ids, next = append(ids, a.find(`class="lead"><a href="/messages/([^"]+)`)...), a.find(`rel="next" href="([^"]+)`)
	}
	return ids
}

const settleAll = `
	WITH gone AS (DELETE FROM amends.outbox RETURNING *)
	INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, verdict, consumer, type, key, correlation_id, error, payload)
	SELECT id, message_id, create_time, attempt, failures, revoked, 'applied', consumer, type, key, correlation_id, error, payload FROM gone`

func TestASearchFindsEachMatchOnceHoweverDeep(t *testing.T) {
	s := newSite(t)
	s.dead(6000, "shop", "Hay")
	needle := s.dead(120, "mail", "Needle")
	s.dead(6000, "shop", "Hay")
	want := strings.Fields(harness.Value[string](t, s.db, `SELECT string_agg(message_id::text, ' ' ORDER BY message_id) FROM amends.outbox WHERE consumer = 'mail'`))

	for _, state := range []string{"+Dead", "settled"} {
		for _, query := range []string{"q=+nEEDLE+", "consumer=mail", "type=Needle"} {
			if got := s.listed("/messages?state=" + state + "&" + query); !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %d messages, want %d in order", state, query, len(got), len(want))
			}
		}
		for query, n := range map[string]int{"key=Needle7": 1, "q=1007&consumer=mail": 1, "q=%25": 0, "q=" + uuid.NewString(): 0} {
			if got := s.listed("/messages?state=" + state + "&" + query); len(got) != n {
				t.Errorf("%s, %s: got %d messages, want %d", state, query, len(got), n)
			}
		}
		s.get("/messages?q="+strings.ToUpper(needle)).is(http.StatusSeeOther, "/messages/"+needle)
		harness.Exec(t, s.db, settleAll)
		slices.Reverse(want)
	}
	s.get("/messages?state=rejected").is(http.StatusOK, "Nothing was rejected")
}

func TestAHeaderIsShownAndSelectsMessagesOnEveryPage(t *testing.T) {
	s := newSite(t)
	s.dead(60, "shop", "Hay")
	needle := s.dead(60, "mail", "Needle")
	harness.Exec(t, s.db, `UPDATE amends.outbox SET headers = jsonb_build_object('tenant', '<' || consumer), headers_attempt = attempt`)

	if got := s.listed("/messages?header=tenant%3D%3Cmail"); len(got) != 60 {
		t.Errorf("got %d messages, want 60", len(got))
	}
	s.get("/messages/"+needle).is(http.StatusOK, "header=tenant%3D%3Cmail")
	s.get("/change/messages?verb=revoke&header=tenant%3D%3Cmail").is(http.StatusOK, "60 messages", "tenant=&lt;mail")
	s.get("/messages?header=tenant").is(http.StatusBadRequest, "NAME=VALUE")
}

func TestAChangeByFilterSparesWhatCameAfterTheQuestion(t *testing.T) {
	s := newSite(t)
	s.dead(3, "shop", "Sale")
	s.dead(2, "mail", "Sale")
	question := s.get("/change/messages?verb=revoke&state=dead&consumer=shop").is(http.StatusOK, "Revoke 3 messages?")
	s.dead(4, "shop", "Sale")
	s.post(question.find(`action="(/change[^"]+)`)[0], nil).is(http.StatusOK, "Asked to revoke 3 messages.")
	harness.Expect(t, s.db, 6, countDead)
	s.post(retryDead+"&type=Other", nil).is(http.StatusOK, "Nothing was changed.")
}

func TestASelectionGoesOnPastAMessageThatHasSettled(t *testing.T) {
	s := newSite(t)
	settled := s.dead(1, "shop", "Sale")
	harness.Exec(t, s.db, settleAll)
	event := s.dead(1, "shop", "Event")
	harness.Exec(t, s.db, `INSERT INTO amends.outbox (message_id, consumer, type, state, payload) VALUES ($1, 'mail', 'Event', 'dead', '{}')`, event)

	s.post("/change/messages", url.Values{"verb": {"retry"}, "message": {settled, event + "/mail"}}).
		is(http.StatusOK, "Retried 1 message, and skipped 1 message (it has settled already).")
	harness.Expect(t, s.db, "shop", `SELECT string_agg(consumer, ' ') FROM amends.outbox WHERE state = 'dead'`)
	s.post("/change/messages", url.Values{"verb": {"retry"}, "message": {settled}}).is(http.StatusConflict)
}

func TestTheChartsAreWorkedOutFromTheRows(t *testing.T) {
	s := newSite(t)
	s.dead(7, "shop", "Sale")
	harness.Exec(t, s.db, settleAll)
	harness.Exec(t, s.db, `
		UPDATE amends.history SET create_time = now() - interval '40 min', settle_time = now() - interval '20 min',
		                          verdict = CASE WHEN id <= 2 THEN 'rejected' ELSE verdict END`)
	s.dead(1, "shop", "Sale")
	harness.Exec(t, s.db, `UPDATE amends.outbox SET create_time = '-infinity'`)
	s.dead(2, "mail", "Sale")

	a := s.get("/charts?span=1h").is(http.StatusOK, "7 settled", "5 applied and 2 rejected in 60 s")
	backlog := a.find(`<title>(\d+) in the outbox`)
	if got := slices.Compact(slices.Clone(backlog)); len(backlog) != 60 || !slices.Equal(got, []string{"1", "8", "1", "3"}) {
		t.Errorf("the backlog is %v", backlog)
	}
}

func TestABadIDOrFilterGetsAClearMessage(t *testing.T) {
	s := newSite(t)
	s.dead(1, "shop", "Sale")
	for _, c := range []struct {
		path   string
		status int
		says   string
	}{
		{"/messages/abc", 400, "not a message id"},
		{"/messages/" + uuid.NewString(), 404, "There is no message"},
		{"/messages/99", 404, "There is no message 99"},
		{"/messages?state=gone", 400, "must be one of pending, dead"},
		{"/messages?stat=dead", 400, "There is no field"},
		{"/messages?consumer=shpo", 400, "No consumer named"},
		{"/messages?q=%00", 400, "UTF-8 with no NUL"},
		{"/messages?key=%ff", 400, "UTF-8 with no NUL"},
		{"/messages?type=" + strings.Repeat("x", 256), 400, "the limit is 255"},
		{"/messages?after=3", 400, "place in the list"},
		{"/messages?q=%zz", 400, "URL-encoded"},
		{"/?span=1y", 400, "must be one of 5m, 1h, 6h"},
		{"/trace?id=%00", 400, "UTF-8 with no NUL"},
		{"/trace?id=unheard-of", 200, "Nothing was found"},
		{"/sagas?status=stuk", 400, "must be one of stuck, running"},
		{"/sagas?name=chekout", 400, "No saga named"},
		{"/saga?name=a&key=b", 404, "has no instance"},
		{"/saga?name=a", 400, "key: it is empty"},
		{"/change/messages?verb=revoke&consumer=shpo", 400, "unknown to this database"},
		{"/nowhere", 404, "has no page"},
	} {
		s.get(c.path).is(c.status, c.says)
	}
	for query, says := range map[string]string{
		"verb=retry": "Either select", "verb=retry&sate=dead&consumer=shop": "There is no field", "verb=delete&state=dead": "must be one of retry, revoke",
		"verb=retry&message=abc": "not a message id", "verb=retry&state=dead&counted=x": "not one that the console gave",
		"verb=retry&state=dead&state=pending": "more than once", "verb=revoke&consumer=shpo": "unknown to this database",
		"verb=revoke&state=dead&consumer=": "consumer is empty",
	} {
		s.post("/change/messages?"+query, nil).is(http.StatusBadRequest, says)
	}
	s.post(retryDead, url.Values{"reason": {strings.Repeat("x", 1<<16)}}).is(http.StatusBadRequest, "64 KiB at most")
	harness.Expect(t, s.db, 1, countDead)
}

func TestACancelThatAMachineWouldNotHearIsNoFaultOfTheConsole(t *testing.T) {
	s := newSite(t)
	machine, err := saga.Register(t.Context(), saga.New(s.db, saga.Config{}), saga.Machine[order]{Name: "wait", States: []saga.State[order]{
		{Name: "new", On: []saga.Transition[order]{saga.OnTimeout[order](time.Hour, nil).To("over")}},
		{Name: "over", Status: saga.Completed},
	}})
	harness.Must(t, err)
	harness.InTx(t, s.db, func(tx *sql.Tx) error {
		_, err := machine.Start(t.Context(), tx, "a", order{})
		return err
	})
	s.post("/change/saga?verb=cancel&name=wait&key=a", nil).is(http.StatusConflict, "Nothing was changed", "acts on a cancel")
}

func TestADatabaseThatIsAwayIsNamed(t *testing.T) {
	s := newSite(t)
	id := s.dead(1, "shop", "Sale")
	away, err := sql.Open("postgres", "host="+t.TempDir()+" sslmode=disable")
	harness.Must(t, err)
	defer away.Close()

	serve(t, s.db, admin.Config{Peers: []admin.Peer{{Name: "warehouse", DB: away}}}).
		get("/trace?id="+id).is(http.StatusOK, `<span class="tag">warehouse</span> Its database could not be read`, "Sent Sale to shop")
	serve(t, away, admin.Config{}).get("/messages").is(http.StatusServiceUnavailable, "The database is away")
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "\"'><img src=x>\x1b[2J\u009b\u202e&amp;/?#"
	s := newSite(t)
	harness.Exec(t, s.db, `INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ($1, 's3', 'r3')`, text)
	id := s.dead(2, text, text)
	checkout, err := saga.Register(t.Context(), saga.New(s.db, saga.Config{}), saga.Steps[order]{
		Name: text, Steps: []saga.Step[order]{{Name: text, Do: saga.Local(nothing)}},
	})
	harness.Must(t, err)
	harness.InTx(t, s.db, func(tx *sql.Tx) error {
		_, err := checkout.Start(t.Context(), tx, text, order{ID: text})
		return err
	})

	// What the pages link to and post still names the same things.
	instance := s.get("/sagas").find(`href="(/saga\?[^"]+)`)[0]
	cancel := s.get(instance).find(`id="cancel" href="([^"]+)`)[0]
	s.post(cancel, url.Values{"reason": {text}}).is(http.StatusOK, "Asked to cancel.")
	pick := s.get("/messages").find(`name="message" value="([^"]+)`)[0]
	s.post("/change/messages", url.Values{"verb": {"revoke"}, "message": {pick}, "reason": {text}}).is(http.StatusOK, "1 message")

	q := url.QueryEscape(text)
	if links := s.get("/trace?id=" + q).find(`href="(/saga\?[^"]+)`); !slices.Contains(links, instance) {
		t.Errorf("the trace links to %q, and not to its saga", links)
	}
	for _, path := range []string{
		"/", "/messages", "/messages?q=" + q, "/messages/" + id, "/trace?id=" + q, "/sagas", instance, cancel, "/actions", retryDead + "&type=" + q,
	} {
		a := s.get(path).is(http.StatusOK, `&lt;img src=x&gt;\x1b[2J\u009b\u202e&amp;amp;`)
		if strings.Contains(a.body, "<img") || strings.ContainsAny(a.body, "\x1b\u009b\u202e") {
			t.Errorf("%s has the text as it was", path)
		}
	}
}

func TestADeepPayloadIsNotIndentedIntoAHugePage(t *testing.T) {
	s := newSite(t)
	id := s.dead(1, "shop", "Sale")
	harness.Exec(t, s.db, `UPDATE amends.outbox SET payload = (repeat('["]",', 5000) || '1e999' || repeat(']', 5000))::json`)
	if a := s.get("/messages/"+id).is(http.StatusOK, "1e999"); len(a.body) > 1<<20 {
		t.Errorf("the page has %d bytes", len(a.body))
	}
}
