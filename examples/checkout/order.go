package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"regexp"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

const orderTables = `
	CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, request jsonb NOT NULL);
	CREATE TABLE IF NOT EXISTS deliveries (order_id text NOT NULL, address text NOT NULL, id bigserial PRIMARY KEY);
	CREATE INDEX IF NOT EXISTS deliveries_order ON deliveries (order_id)`

// errNoCourier stands for whatever can go wrong once the money is taken.
var errNoCourier = inbox.Reject("no courier goes there")

// confirm books an order's delivery.
func confirm(ctx context.Context, tx message.Tx, o *Order) error {
	if o.Address == "nowhere" {
		return errNoCourier
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO deliveries VALUES ($1, $2)`, o.ID, o.Address)
	return err
}

// A flow is the checkout in one of its styles.
type flow struct {
	start  func(context.Context, outbox.Tx, Order) error
	status func(ctx context.Context, id string) (status, error)
}

type status struct {
	// Status is pending, confirmed, or once all has been undone, failed.
	Status string `json:"status"`
	At     string `json:"at,omitempty"`
	Reason string `json:"reason,omitempty"`
}

var styles = map[string]func(context.Context, *service) (flow, error){
	"orchestrated": orchestratedOrder, "machine": machineOrder, "choreographed": choreographedOrder,
}

// An orderAPI takes orders over HTTP.
type orderAPI struct {
	client *amends.Client
	flow   flow
}

func setUpOrder(ctx context.Context, s *service) error {
	if err := s.connect(ctx, orderTables); err != nil {
		return err
	}
	flow, err := styles[s.Style](ctx, s)
	api := orderAPI{s.client, flow}
	s.mux.HandleFunc("PUT /orders/{id}", api.put)
	s.mux.HandleFunc("GET /orders/{id}", api.get)
	return err
}

// place commits an order together with the start of its checkout. It reports
// false if the id belongs to a different order.
func (a orderAPI) place(ctx context.Context, o Order) (ok bool, err error) {
	request, _ := json.Marshal(o.Request) // It is only strings and a number.
	err = a.client.InTx(ctx, func(tx *sqlx.Tx) error {
		err := tx.GetContext(ctx, &ok, `INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true`, o.ID, string(request))
		if errors.Is(err, sql.ErrNoRows) {
			return tx.GetContext(ctx, &ok, `SELECT request = $2 FROM orders WHERE id = $1`, o.ID, string(request))
		}
		if err != nil {
			return err
		}
		return a.flow.start(message.WithCorrelationID(ctx, o.ID), tx, o)
	})
	return ok, err
}

var (
	isID   = regexp.MustCompile(`^[\w.-]{1,100}$`).MatchString
	isText = regexp.MustCompile(`^[^\x00]{1,200}$`).MatchString
)

func (a orderAPI) put(w http.ResponseWriter, r *http.Request) {
	o := Order{ID: r.PathValue("id")}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&o.Request); err != nil {
		http.Error(w, "an order is a JSON object of at most 4 KiB: "+err.Error(), http.StatusBadRequest)
		return
	}
	if !isID(o.ID) || o.Quantity < 1 || !isText(o.Product) || !isText(o.Card) || !isText(o.Address) {
		http.Error(w, "an order needs an id of up to 100 of A-Z a-z 0-9 _ . -, a positive quantity, "+
			"and a product, card and address of up to 200 characters", http.StatusBadRequest)
		return
	}
	switch ok, err := a.place(r.Context(), o); {
	case err != nil:
		unavailable(w, err)
	case !ok:
		http.Error(w, "a different order has this id", http.StatusConflict)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

func (a orderAPI) get(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	switch st, err := a.flow.status(r.Context(), id); {
	case !isID(id) || errors.Is(err, saga.ErrNotFound) || errors.Is(err, sql.ErrNoRows):
		http.NotFound(w, r)
	case err != nil:
		unavailable(w, err)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(st)
	}
}

func unavailable(w http.ResponseWriter, err error) {
	slog.Warn("a request failed", "error", err)
	http.Error(w, "send the same request again", http.StatusServiceUnavailable)
}
