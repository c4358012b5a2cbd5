package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/amends/amends/cmd/worker/console"
	"github.com/amends/amends/test/harness"
)

const (
	retryDead = "/change/messages?verb=retry&state=dead"
	countDead = `SELECT count(*) FROM amends.outbox WHERE state = 'dead'`
)

var everyPage = []string{
	"/", "/charts", "/messages", "/messages/1", retryDead, "/trace?id=1", "/sagas", "/jobs", "/actions", "/static/console.css", "/static/console.js",
}

// session signs in, and returns the Cookie header that a browser would send.
func (s site) session(token string) string {
	s.t.Helper()
	a := s.send(http.MethodPost, "/sign-in", url.Values{"token": {token}}).is(http.StatusSeeOther)
	cookie, err := http.ParseSetCookie(a.header.Get("Set-Cookie"))
	harness.Must(s.t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		s.t.Errorf("the cookie is %s", cookie)
	}
	return cookie.Name + "=" + cookie.Value
}

func TestNothingIsShownOrChangedWithoutAToken(t *testing.T) {
	s := newSite(t)
	s.dead(1, "shop", "a secret")
	good := s.session(token)
	name, value, _ := strings.Cut(good, "=")
	_, afterExpiry, _ := strings.Cut(value, ".")
	for _, headers := range [][]string{
		{}, {"Accept", "text/html"}, {"Authorization", "Bearer "}, {"Authorization", "Bearer " + token + "x"}, {"Authorization", token},
		{"Cookie", name + "=" + token}, {"Cookie", good + "x"}, {"Cookie", name + "=99999999999." + afterExpiry},
	} {
		for _, path := range append(everyPage, "/saga?name=a&key=b", "/sign-in", "/nowhere") {
			if a := s.send(http.MethodGet, path, nil, headers...).is(http.StatusUnauthorized); strings.Contains(a.body, "a secret") {
				t.Errorf("%s shows a message to %q", path, headers)
			}
		}
		s.send(http.MethodPost, retryDead, nil, headers...).is(http.StatusUnauthorized)
	}
	harness.Expect(t, s.db, 1, countDead)

	for _, path := range everyPage {
		s.send(http.MethodGet, path, nil, "Cookie", good).is(http.StatusOK)
		a := s.send(http.MethodGet, path, nil, "Authorization", "bearer  "+token).is(http.StatusOK)
		if policy := a.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
	harness.Expect(t, s.db, 1, countDead) // No GET changes anything.
}

func TestANewTokenVoidsSessionsAndAnUnsetOneOpensNothing(t *testing.T) {
	s := newSite(t)
	other := console.New(nil, console.Config{Token: "a new token"})
	for header, value := range map[string]string{"Cookie": s.session(token), "Authorization": "Bearer "} {
		request, response := httptest.NewRequest(http.MethodGet, s.url+"/actions", nil), httptest.NewRecorder()
		request.Header.Set(header, value)
		if other.ServeHTTP(response, request); response.Code != http.StatusUnauthorized {
			t.Errorf("%s: got %d", header, response.Code)
		}
	}
}

func TestTheReadOnlyTokenOnlyLooks(t *testing.T) {
	s := newSite(t)
	id := s.dead(1, "shop", "Sale")
	for _, headers := range [][]string{{"Authorization", "Bearer " + readToken}, {"Cookie", s.session(readToken)}} {
		for _, path := range []string{"/messages?state=dead", "/messages/" + id} {
			if a := s.send(http.MethodGet, path, nil, headers...).is(http.StatusOK, id); strings.Contains(a.body, `value="retry"`) {
				t.Errorf("%s offers a retry", path)
			}
		}
		s.send(http.MethodPost, retryDead, nil, headers...).is(http.StatusForbidden, "is read-only")
		s.send(http.MethodPost, "/change/saga?verb=cancel&name=a&key=b", nil, headers...).is(http.StatusForbidden)
	}
	harness.Expect(t, s.db, 1, countDead)
}

func TestAnotherSiteCannotUseTheSession(t *testing.T) {
	s := newSite(t)
	s.dead(1, "shop", "Sale")
	cookie := s.session(token)
	for _, from := range [][2]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://example.com"}, {"Origin", "null"},
	} {
		for _, path := range []string{retryDead, "/sign-out", "/sign-in"} {
			s.send(http.MethodPost, path, nil, "Cookie", cookie, from[0], from[1]).is(http.StatusForbidden, "another site")
		}
	}
	harness.Expect(t, s.db, 1, countDead)

	s.send(http.MethodPost, retryDead, nil, "Cookie", cookie, "Origin", s.url).is(http.StatusOK, "Retried 1 message.")
	harness.Expect(t, s.db, "console retry", `SELECT operator || ' ' || verb FROM amends.actions`)
}

func TestSigningInLeadsOnlyToTheConsolesOwnPages(t *testing.T) {
	s := newSite(t)
	for next, want := range map[string]string{
		"/saga?key=a%2Fb&name=c": "/saga?key=a%2Fb&name=c", "": "/", "//example.com": "/", `/\example.com`: "/",
		"https://example.com/": "/", "/./\\example.com": "/", "/%2Fexample.com": "/", "javascript:1": "/",
	} {
		a := s.send(http.MethodPost, "/sign-in", url.Values{"token": {" " + token + "\n"}, "next": {next}}).is(http.StatusSeeOther)
		if got := a.header.Get("Location"); got != want {
			t.Errorf("%q leads to %q, want %q", next, got, want)
		}
	}
}
