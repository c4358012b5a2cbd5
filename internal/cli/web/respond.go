// Package web is what the programs' JSON routes share: checking who asks, reading
// a body without guessing, and answering with a value or a problem.
package web

import (
	"encoding/json"
	"net/http"
)

// Respond answers a request with body as JSON.
func Respond[T any](w http.ResponseWriter, status int, body T) {
	respond(w, status, "application/json", body)
}

// Problem answers a request with an RFC 9457 problem.
func Problem(w http.ResponseWriter, status int, detail string) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	respond(w, status, "application/problem+json", struct {
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})
}

// SameOrigin refuses a change that a browser says another site has asked for.
// Otherwise any web page could use a port that has no authentication.
func SameOrigin(h http.Handler) http.Handler {
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		Problem(w, http.StatusForbidden, "the request came from another site's page, so nothing was written")
	}))
	return guard.Handler(h)
}

func respond[T any](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the client has left.
}
