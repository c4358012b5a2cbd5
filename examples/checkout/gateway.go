package main

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

const gatewayTables = `CREATE TABLE IF NOT EXISTS charges (key text PRIMARY KEY, order_id text NOT NULL, cents bigint NOT NULL, status text NOT NULL)`

// A standInGateway plays somebody else's payment gateway, and so uses nothing of
// Amends. The card "declined" is declined, and "hangs" and "loses-reply" do that
// to every charge, or with "-once" after them only to the first.
type standInGateway struct {
	db      *sql.DB
	faulted sync.Map // the keys whose one fault has happened
}

func setUpGateway(ctx context.Context, s *service) error {
	g := &standInGateway{db: s.db}
	s.mux.HandleFunc("POST /charges", g.charge)
	s.mux.HandleFunc("POST /refunds", g.refund)
	return s.create(ctx, gatewayTables)
}

// charge takes money once for each key, and answers a repeat from its record.
func (g *standInGateway) charge(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Idempotency-Key")
	status := "charged"
	cents, err := strconv.ParseInt(r.FormValue("cents"), 10, 64)
	if key == "" || err != nil || cents <= 0 {
		http.Error(w, "a charge needs an Idempotency-Key and positive cents", http.StatusBadRequest)
		return
	}
	fault := g.fault(key, r.FormValue("card"))
	switch fault {
	case "declined":
		status = "declined"
	case "hangs":
		slog.Info("hanging", "key", key)
		<-r.Context().Done()
		return
	}
	err = g.db.QueryRowContext(r.Context(), `
		INSERT INTO charges VALUES ($1, $2, $3, $4) ON CONFLICT (key) DO UPDATE SET status = charges.status
		RETURNING status`, key, r.FormValue("order"), cents, status).Scan(&status)
	switch {
	case fault == "loses-reply":
		slog.Info("losing the reply", "key", key)
		panic(http.ErrAbortHandler) // net/http drops the connection.
	case err != nil:
		unavailable(w, err)
	case status != "charged":
		http.Error(w, status, http.StatusPaymentRequired)
	}
}

// refund gives back what was taken under a key. A key that it has never seen
// becomes void, since its charge may yet arrive.
func (g *standInGateway) refund(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Idempotency-Key")
	if key == "" {
		http.Error(w, "a refund needs its charge's Idempotency-Key", http.StatusBadRequest)
		return
	}
	if _, err := g.db.ExecContext(r.Context(), `
		INSERT INTO charges VALUES ($1, $2, 0, 'void')
		ON CONFLICT (key) DO UPDATE SET status = 'refunded' WHERE charges.status = 'charged'`, key, r.FormValue("order")); err != nil {
		unavailable(w, err)
	}
}

func (g *standInGateway) fault(key, card string) string {
	fault, once := strings.CutSuffix(card, "-once")
	if once {
		if _, done := g.faulted.LoadOrStore(key, true); done {
			return ""
		}
	}
	return fault
}
