package console_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/test/harness"
)

// pointAt moves the pointer to the middle of an element.
func (b *browser) pointAt(selector string) {
	b.t.Helper()
	b.finds(`document.querySelector("` + selector + `")`)
	at, err := evaluate[[2]int](b, `(r => [r.x + r.width / 2, r.y + r.height / 2].map(Math.round))(document.querySelector("`+selector+`").getBoundingClientRect())`)
	harness.Must(b.t, err)
	post[any](b, "/actions", object{"actions": []object{{
		"type": "pointer", "id": "mouse", "actions": []object{{"type": "pointerMove", "x": at[0], "y": at[1]}},
	}}})
}

// leave takes the pointer off any list, so that the list is updated.
func (b *browser) leave() {
	b.t.Helper()
	b.pointAt(".brand")
}

// A proxy ends TLS in front of a console. It can stop answering, or lead to another console.
type proxy struct {
	frozen sync.RWMutex
	target atomic.Pointer[url.URL]
}

func (p *proxy) leadTo(s site) {
	target, err := url.Parse(s.url)
	harness.Must(s.t, err)
	p.target.Store(target)
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.frozen.RLock()
	defer p.frozen.RUnlock()
	httputil.NewSingleHostReverseProxy(p.target.Load()).ServeHTTP(w, r)
}

func TestBehindATLSProxyTheConsoleDoesNotMislead(t *testing.T) {
	s := newSite(t)
	var front proxy
	front.leadTo(s)
	server := httptest.NewTLSServer(&front)
	t.Cleanup(server.Close)
	b := newBrowser(t, server.URL)
	b.open("/sign-in")
	b.signIn("night shift")
	b.sees("h1", "Overview")

	for _, scene := range []struct {
		name string
		play func(site, *browser, *proxy)
	}{
		{"the verdict updates under a selection and the focus", verdictUpdates},
		{"a change touches only what was counted", onlyTheCountedChange},
		{"rows stay under the pointer", rowsStay},
		{"rows stay under the pointer while the verdict changes", rowsStayBelowTheVerdict},
		{"Enter in a reason chooses no action", enterChoosesNothing},
		{"a consumer is paused and resumed", pauseAndResume},
		{"a frozen worker is out of date", frozenWorker},
		{"the page of an absent database reloads", absentDatabase},
	} {
		t.Run(scene.name, func(t *testing.T) {
			harness.Exec(t, s.db, `DELETE FROM amends.outbox; INSERT INTO amends.jobs VALUES ('purge', now()) ON CONFLICT DO NOTHING`)
			scene.play(site{t, s.db, s.url}, &browser{t, b.session, b.site}, &front)
		})
	}
}

func verdictUpdates(s site, b *browser, _ *proxy) {
	b.open("/")
	b.sees("#standing .note", "Nothing needs a person")
	b.finds(`(document.querySelector(".tile").focus(), getSelection().selectAllChildren(document.querySelector("#standing .note p")), true)`)
	s.dead(1, "shop", "Sale")
	b.sees("#standing", "shop has 1 dead message")
	b.finds(`document.activeElement.matches(".tile")`)
}

func onlyTheCountedChange(s site, b *browser, _ *proxy) {
	s.dead(40, "shop", "Sale")
	harness.Exec(s.t, s.db, `UPDATE amends.outbox SET state = 'pending' WHERE id % 8 >= 3`)
	b.open("/messages?state=dead")
	b.click("footer a[href*=revoke]")
	b.sees("h1", "Revoke 15 messages?")
	b.sees(".samples", `"Customer"`)
	harness.Exec(s.t, s.db, `UPDATE amends.outbox SET state = 'dead'`)
	b.click("#confirm")
	b.sees("[role=status]", "Asked to revoke 15 messages.")
	harness.Expect(s.t, s.db, 0, `SELECT count(*) FROM amends.outbox WHERE revoked <> (id % 8 < 3)`)

	b.open("/actions")
	b.counts("tbody tr", 1)
	b.click(".batch")
	b.counts("tbody tr", 15)
}

func rowsStay(s site, b *browser, _ *proxy) {
	s.dead(3, "shop", strings.Repeat("long ", 40))
	b.open("/messages")
	b.pointAt("tbody tr")
	b.finds(`document.querySelector("#list").dataset.held?.includes("pointer")`)
	harness.Exec(s.t, s.db, `DELETE FROM amends.outbox WHERE id = (SELECT min(id) FROM amends.outbox)`)
	// The second refresh from now began after the delete.
	b.finds(`(performance.clearResourceTimings(), true)`)
	b.finds(`performance.getEntriesByType("resource").length >= 2`)
	b.counts("tbody tr", 3)
	b.leave()
	b.counts("tbody tr", 2)
	b.counts("[data-held]", 0)
	b.click(".long summary")
	b.finds(`(e => e.scrollHeight <= e.clientHeight)(document.querySelector(".long[open] span"))`)
}

func rowsStayBelowTheVerdict(s site, b *browser, _ *proxy) {
	const pause = ".pause[href*=shop]"
	const top = `document.querySelector("` + pause + `").getBoundingClientRect().top`
	die := func() {
		s.dead(1, "shop", "Sale")
		b.sees("#standing", "shop has 1 dead message")
	}
	settle := func() {
		harness.Exec(s.t, s.db, `DELETE FROM amends.outbox`)
		b.sees("#standing", "Nothing needs a person")
	}
	staysThrough := func(changes ...func()) {
		b.open("/")
		b.sees("#charts", "in the outbox")
		b.pointAt(pause)
		before, err := evaluate[float64](b, top)
		harness.Must(s.t, err)
		for _, change := range changes {
			change()
			b.finds(fmt.Sprintf(`Math.abs(%s - %f) <= 1`, top, before))
			b.counts(pause+":hover", 1)
			b.finds(`document.querySelector("#standing > :last-child").getBoundingClientRect().top >= 0`)
		}
	}
	// The page fits in this window, so there is no room to scroll either way.
	b.resize(1280, 1200)
	defer b.emulate("clearDeviceMetricsOverride", object{})
	staysThrough(die, settle, die)
	staysThrough(settle, die, settle)
	b.leave()
	b.finds(`document.querySelector("main").getBoundingClientRect().top === 0`)
}

func enterChoosesNothing(s site, b *browser, _ *proxy) {
	id := s.dead(1, "shop", "Sale")
	defer b.emulate("setScriptExecutionDisabled", object{"value": false})
	for _, withoutScript := range []bool{false, true} {
		b.emulate("setScriptExecutionDisabled", object{"value": withoutScript})
		for _, path := range []string{"/messages", "/messages/" + id} {
			b.open(path)
			if path == "/messages" {
				b.write("[name=message]", " "+enterKey)
			}
			b.write("[name=reason]", "discontinued"+enterKey)
			b.click("[value=revoke]")
			b.sees("h1", "Revoke 1 message?")
			b.counts("[name=reason][value=discontinued]", 1)
			harness.Expect(s.t, s.db, "dead", `SELECT state FROM amends.outbox`)
		}
	}
}

func pauseAndResume(s site, b *browser, _ *proxy) {
	b.open("/")
	b.click(".pause[href*=shop]")
	b.sees("h1", "Pause this consumer?")
	b.write("[name=reason]", "deploying"+enterKey)
	b.sees("[role=status]", "Paused shop.")
	s.post("/change/consumer?verb=pause&name=shop", nil).is(http.StatusOK, "Nothing was changed")
	b.click(".resume")
	b.click("#confirm")
	b.sees("[role=status]", "Resumed shop.")
	harness.Expect(s.t, s.db, "pause deploying,resume", `SELECT string_agg(concat_ws(' ', verb, reason), ',' ORDER BY id) FROM amends.actions WHERE kind = 'consumer'`)
}

func frozenWorker(s site, b *browser, front *proxy) {
	b.open("/")
	b.sees("#standing .note", "Nothing needs a person")
	func() {
		front.frozen.Lock()
		defer front.frozen.Unlock()
		b.sees(".stale #stale:not([hidden])", "out of date")
		s.dead(2, "shop", "Sale")
	}()
	b.sees("#standing", "shop has 2 dead messages")
	b.counts("#stale[hidden]", 1)
}

func absentDatabase(s site, b *browser, front *proxy) {
	away, err := sql.Open("postgres", "host="+s.t.TempDir()+" sslmode=disable")
	harness.Must(s.t, err)
	defer away.Close()
	front.leadTo(serve(s.t, away, admin.Config{}))
	b.open("/messages")
	b.sees("h1", "The database is away")
	front.leadTo(s)
	b.sees("h1", "Messages")
}
