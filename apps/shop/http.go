package shop

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/uuid"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

const keyHeader = "Idempotency-Key"

// routes returns the API, which is served until the context ends.
func (s *reserveService) routes(serving context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) { s.postOrder(serving, w, r) })
	mux.HandleFunc("GET /orders/{id}", s.getOrder)
	mux.HandleFunc("DELETE /orders/{id}", s.deleteOrder)
	return web.SameOrigin(mux)
}

var refusalStatus = map[outcome]int{
	unknownProduct: http.StatusNotFound,
	tooLittleStock: http.StatusConflict,
	keyReused:      http.StatusUnprocessableEntity,
}

type orderBody struct {
	ID     uuid.UUID `json:"id"`
	Status string    `json:"status,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

func (s *reserveService) postOrder(serving context.Context, w http.ResponseWriter, r *http.Request) {
	req, err := readRequest(w, r)
	if errors.Is(err, web.ErrTooLarge) {
		web.Problem(w, http.StatusRequestEntityTooLarge, err.Error())
		return
	}
	if err != nil {
		web.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	wait := preferredWait(r.Header)
	switch a, err := s.orders.submit(r.Context(), req); {
	case err != nil:
		s.fail(w, r, err)
	case a.outcome != placed:
		web.Problem(w, refusalStatus[a.outcome], a.refusal(req.order))
	case wait > 0:
		body := s.awaitOrder(serving, r.Context(), a.id, wait)
		status := http.StatusOK
		if body.Status == "pending" {
			status = http.StatusAccepted
		}
		w.Header().Set("Location", "/orders/"+a.id.String())
		web.Respond(w, status, body)
	default:
		accepted(w, a.id)
	}
}

// accepted answers 202, with the URL of the order's status.
func accepted(w http.ResponseWriter, id uuid.UUID) {
	w.Header().Set("Location", "/orders/"+id.String())
	web.Respond(w, http.StatusAccepted, orderBody{ID: id})
}

func readRequest(w http.ResponseWriter, r *http.Request) (*request, error) {
	req := &request{key: r.Header.Get(keyHeader)}
	if keys := r.Header.Values(keyHeader); len(keys) > 1 || len(keys) == 1 && bareKey(req.key) == "" {
		return req, errors.New(keyHeader + " must have one value, and not an empty one")
	}
	if err := checkText(keyHeader, bareKey(req.key), message.MaxNameBytes); err != nil {
		return req, err
	}
	body, err := web.ReadBody(w, r)
	if err != nil {
		return req, err
	}
	req.order, err = parseOrder(body)
	return req, err
}

// orderID reads the id in the path, or answers 404 if it is not a UUID.
func orderID(w http.ResponseWriter, r *http.Request) (uuid.UUID, bool) {
	id, err := uuid.Parse(r.PathValue("id"))
	if err != nil {
		web.Problem(w, http.StatusNotFound, "id is not a UUID; use the one that POST /orders answered with")
	}
	return id, err == nil
}

func unknownOrder(w http.ResponseWriter, id uuid.UUID) {
	web.Problem(w, http.StatusNotFound, fmt.Sprintf("no order has the id %s", id))
}

func (s *reserveService) getOrder(w http.ResponseWriter, r *http.Request) {
	id, ok := orderID(w, r)
	if !ok {
		return
	}
	switch status, err := s.client.Outbox.Lookup(r.Context(), Consumer, id); {
	case errors.Is(err, outbox.ErrNotFound):
		unknownOrder(w, id)
	case err != nil:
		s.fail(w, r, err)
	case !status.Settled:
		// This includes an order whose verdict has arrived, so that "rejected" always means restocked.
		web.Respond(w, http.StatusOK, orderBody{ID: id, Status: "pending"})
	case status.Verdict == message.Applied:
		web.Respond(w, http.StatusOK, orderBody{ID: id, Status: "sold"})
	default:
		web.Respond(w, http.StatusOK, orderBody{ID: id, Status: "rejected", Reason: status.Reason})
	}
}

// fail answers a request whose database work failed. It does not log an outage,
// because the outbox logs that once.
func (s *reserveService) fail(w http.ResponseWriter, r *http.Request, err error) {
	log := s.log.With("correlation_id", message.CorrelationID(r.Context()), "error", err)
	switch {
	case errors.Is(err, amends.ErrInDoubt):
		log.Warn("a commit got no answer")
		web.Problem(w, http.StatusServiceUnavailable, "the order may or may not have been placed; only a request with an "+keyHeader+" is safe to repeat")
	case amends.IsOutage(err), errors.Is(err, context.DeadlineExceeded), r.Context().Err() != nil:
		web.Problem(w, http.StatusServiceUnavailable, "the database is away or busy; nothing was written, so try again")
	default:
		log.Error("a request failed")
		web.Problem(w, http.StatusInternalServerError, "the request failed and nothing was written; the log has the cause, under its correlation id")
	}
}
