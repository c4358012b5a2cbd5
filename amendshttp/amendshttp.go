// Package amendshttp ties a service's HTTP requests to the messages that they send,
// and serves HTTP in bounded memory.
package amendshttp

import (
	"encoding/json"
	"net/http"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"

	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// CorrelationHeader holds the correlation id of a request and of its response.
const CorrelationHeader = "X-Correlation-Id"

// Correlate gives each request a correlation id: the one in its
// [CorrelationHeader], or else a new one. Messages and sagas that begin with the
// request's context carry it, the response echoes it, and the request's span, if
// it has one by now, gets it as an attribute.
//
// An id that no message could carry is answered with 400 and an RFC 9457 problem.
func Correlate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(CorrelationHeader)
		if id == "" {
			id = uuid.NewString()
		}
		if err := wire.CheckName(CorrelationHeader, id); err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		w.Header().Set(CorrelationHeader, id)
		trace.SpanFromContext(r.Context()).SetAttributes(telemetry.CorrelationKey.String(id))
		correlated := r.WithContext(message.WithCorrelationID(r.Context(), id))
		next.ServeHTTP(w, correlated)
		// A ServeMux notes its match on the copy, and tracing middleware reads it here.
		r.Pattern = correlated.Pattern
	})
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // It fails only when the client has left.
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{http.StatusText(status), status, detail})
}
