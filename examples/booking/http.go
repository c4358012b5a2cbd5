package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// postBooking sends the command and waits for its result. A repeat of the request
// sends nothing, and waits for the result of the first.
func (s *service) postBooking(w http.ResponseWriter, r *http.Request) {
	tenant := r.Header.Get("Tenant") // A real service takes it from the caller's credentials.
	if !slices.Contains(s.tenants, tenant) {
		http.Error(w, "unknown tenant", http.StatusForbidden)
		return
	}
	key := r.Header.Get("Idempotency-Key")
	var req request
	if err := errors.Join(checkText("Idempotency-Key", key), req.decode(r)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(message.WithHeader(r.Context(), "tenant", tenant), 10*time.Second)
	defer cancel()

	var id uuid.UUID
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) { // Your own writes go in this transaction too.
		id, err = s.client.Send(ctx, amendspgx.Wrap(tx), consumer, bookRoom.New(req), outbox.IdempotencyKey(tenant+":"+key))
		return err
	})
	if err != nil {
		writeError(w, err)
		return
	}
	booked, err := outbox.Wait(ctx, s.client.Outbox, bookRoom, consumer, id)
	if errors.Is(err, context.DeadlineExceeded) {
		http.Error(w, "pending: repeat the request for the result", http.StatusAccepted)
		return
	}
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(booked) // It fails only if the caller has gone.
}

func writeError(w http.ResponseWriter, err error) {
	var rejected *outbox.RejectedError
	switch {
	case errors.As(err, &rejected):
		http.Error(w, rejected.Reason, http.StatusConflict)
	case errors.Is(err, outbox.ErrKeyReused):
		http.Error(w, "the Idempotency-Key belongs to another request", http.StatusUnprocessableEntity)
	default:
		slog.Error("cannot answer a booking request", "error", err)
		http.Error(w, "the outcome is unknown: repeat the request", http.StatusServiceUnavailable)
	}
}

func (req *request) decode(r *http.Request) error {
	if err := json.NewDecoder(r.Body).Decode(req); err != nil {
		return err
	}
	if night, err := time.Parse(time.DateOnly, req.Night); err != nil || night.Year() < 2000 {
		return errors.New("night must be a date since 2000, such as 2030-01-31")
	}
	return errors.Join(checkText("room", req.Room), checkText("email", req.Email))
}

func checkText(name, text string) error {
	if text == "" || len(text) > 128 || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New(name + " must be 1 to 128 bytes of text")
	}
	return nil
}
