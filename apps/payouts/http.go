package payouts

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
)

var errNoPayment = errors.New("belongs to no payment")

func (svc *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /payments", route(svc, http.StatusAccepted, svc.postPayment))
	mux.Handle("POST /payments/{id}/cancel", route(svc, http.StatusOK, svc.postCancellation))
	mux.Handle("GET /payments/{id}", route(svc, http.StatusOK, svc.getPayment))
	return web.SameOrigin(mux)
}

// route answers with what handle returns, given the request's body.
func route[T any](svc *service, success int, handle func(*http.Request, []byte, http.Header) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer T
		body, err := web.ReadBody(w, r)
		if err == nil {
			answer, err = handle(r, body, w.Header())
		}
		if err != nil {
			svc.fail(w, r, err)
			return
		}
		web.Respond(w, success, answer)
	}
}

func (svc *service) postPayment(r *http.Request, body []byte, header http.Header) (answer receipt, err error) {
	p, err := parsePayment(body)
	if err != nil {
		return answer, err
	}
	err = svc.inTx(r.Context(), func(tx message.Tx) (err error) {
		answer, err = svc.pay(r.Context(), tx, p, origin{})
		return err
	})
	if err == nil {
		header.Set("Location", "/payments/"+url.PathEscape(p.id))
	}
	return answer, err
}

func (svc *service) postCancellation(r *http.Request, body []byte, _ http.Header) (answer cancelAnswer, err error) {
	c, err := parseCancellation(body, r.PathValue("id"))
	if err != nil {
		return answer, err
	}
	err = svc.inTx(r.Context(), func(tx message.Tx) (err error) {
		answer, err = svc.cancel(r.Context(), tx, c, origin{})
		return err
	})
	return answer, err
}

// A paymentState is a payment as it is now, with its file once that is certain.
type paymentState struct {
	receipt
	recall
}

func (svc *service) getPayment(r *http.Request, _ []byte, _ http.Header) (answer paymentState, err error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return answer, web.Refuse("id", errNoPayment)
	}
	err = svc.inTx(r.Context(), func(tx message.Tx) error {
		p, err := findPayment(r.Context(), tx, id)
		switch {
		case err != nil:
			return err
		case p == nil:
			return web.Refuse("id", errNoPayment)
		}
		answer.receipt = p.receipt
		if p.Status == pending || p.Status == cancelled {
			return nil
		}
		b, err := loadBatch(r.Context(), tx, p.Batch)
		answer.recall = b.recall()
		return err
	})
	return answer, err
}

func (svc *service) fail(w http.ResponseWriter, r *http.Request, err error) {
	// A commit can take effect and yet fail to say so.
	const advice = "; it may or may not have taken effect, so send it again with the same id"
	_, refused := errors.AsType[*web.FieldError](err)
	switch {
	case errors.Is(err, errIDTaken):
		web.Problem(w, http.StatusConflict, err.Error())
	case errors.Is(err, errNoPayment):
		web.Problem(w, http.StatusNotFound, err.Error())
	case errors.Is(err, web.ErrTooLarge):
		web.Problem(w, http.StatusRequestEntityTooLarge, err.Error())
	case refused:
		web.Problem(w, http.StatusBadRequest, err.Error())
	case amends.IsOutage(err), pq.As(err, pqerror.QueryCanceled) != nil, r.Context().Err() != nil:
		web.Problem(w, http.StatusServiceUnavailable, "the request found the database away or busy"+advice)
	default:
		svc.log.ErrorContext(r.Context(), "a request failed", "path", r.URL.Path, "error", err)
		web.Problem(w, http.StatusInternalServerError, "the request failed, and the log has the cause"+advice)
	}
}
