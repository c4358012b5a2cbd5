package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

func (s *service) setUpAgency(ctx context.Context) error {
	trips, err := saga.Register(ctx, s.client.Sagas, tripSaga(s.Timeout))
	if err != nil {
		return err
	}
	s.mux.HandleFunc("PUT /trips/{id}", func(w http.ResponseWriter, r *http.Request) {
		var trip Trip
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, saga.MaxDataBytes/4)).Decode(&trip); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		trip.ID = r.PathValue("id")
		s.accept(w, r, func(tx pgx.Tx) error {
			_, err := trips.Start(r.Context(), amendspgx.Wrap(tx), trip.ID, trip)
			return err
		})
	})
	s.mux.HandleFunc("PUT /trips/{id}/approval", func(w http.ResponseWriter, r *http.Request) {
		s.accept(w, r, func(tx pgx.Tx) error {
			return s.client.Sagas.Deliver(r.Context(), amendspgx.Wrap(tx), Approved.New(Approval{r.PathValue("id")}))
		})
	})
	return nil
}

// accept runs work in a transaction, and answers the request. Both requests are safe to repeat.
func (s *service) accept(w http.ResponseWriter, r *http.Request, work func(pgx.Tx) error) {
	switch err := pgx.BeginFunc(r.Context(), s.pool, work); {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, message.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		slog.Warn("cannot accept a request", "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
