package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// RequireToken answers 401 unless a request has the bearer token.
func RequireToken(token string, next http.Handler) http.Handler {
	// Digests have one length, so the comparison does not reveal the token's.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="Amends"`)
			Problem(w, http.StatusUnauthorized, "the token is missing or wrong; send the server's AMENDS_API_TOKEN as Authorization: Bearer TOKEN")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// RequireLocalHost answers 403 unless a request's Host is localhost, a loopback
// address or ownName. Otherwise a web page could reach a loopback port by
// pointing its own name at 127.0.0.1.
func RequireLocalHost(ownName string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
		if !net.ParseIP(host).IsLoopback() && !strings.EqualFold(host, "localhost") && !strings.EqualFold(host, ownName) {
			Problem(w, http.StatusForbidden, fmt.Sprintf(
				"Host %.80q is not this machine; use localhost, or set AMENDS_API_TOKEN to be reached under other names", r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}
