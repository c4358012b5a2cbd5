package console_test

import (
	"html"
	"net/url"
	"strings"
	"testing"
)

func TestAnErrorShowsANameAsItWasTyped(t *testing.T) {
	s := newSite(t)
	s.startSagas(1)
	const name = `12" <b>plate`
	for _, path := range []string{
		"/messages?consumer=", "/messages?state=", "/messages?header=", "/messages?", "/sagas?name=", "/saga?name=check+out&key=",
		"/change/messages?verb=retry&consumer=",
	} {
		body := s.get(path + url.QueryEscape(name)).body
		if !strings.Contains(body, html.EscapeString(`"`+name+`"`)) || strings.Contains(body, name) {
			t.Errorf("%s does not show %s as text", path, name)
		}
	}
}
