package web

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyAnotherSitesChangeIsRefused(t *testing.T) {
	t.Parallel()
	h := SameOrigin(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	for site, want := range map[string]int{"": http.StatusAccepted, "same-origin": http.StatusAccepted, "cross-site": http.StatusForbidden} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Sec-Fetch-Site", site)
		if h.ServeHTTP(w, r); w.Code != want {
			t.Errorf("from %q: got %d, want %d", site, w.Code, want)
		}
	}
}
