package payouts

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/message"
)

var errNoPayment = errors.New("belongs to no payment")

func (o *office) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /payments", route(o, http.StatusAccepted, o.postPayment))
	mux.Handle("POST /payments/{id}/cancel", route(o, http.StatusOK, o.postCancellation))
	mux.Handle("GET /payments/{id}", route(o, http.StatusOK, o.getPayment))
	// Otherwise any web page could pay, through a browser that can reach this port.
	return http.NewCrossOriginProtection().Handler(mux)
}

// route answers with what handle returns, given the request's body.
func route[T any](o *office, success int, handle func(*http.Request, []byte, http.Header) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if _, large := errors.AsType[*http.MaxBytesError](err); large {
			o.fail(w, r, &refusal{"body", errTooLarge})
		} else if err != nil {
			o.fail(w, r, &refusal{"body", fmt.Errorf("could not be read: %w", err)})
		} else if answer, err := handle(r, body, w.Header()); err != nil {
			o.fail(w, r, err)
		} else {
			program.Respond(w, success, answer)
		}
	}
}

func (o *office) postPayment(r *http.Request, body []byte, header http.Header) (answer receipt, err error) {
	p, err := parsePayment(body)
	if err != nil {
		return answer, err
	}
	err = o.inTx(r.Context(), func(tx message.Tx) (err error) {
		answer, err = o.pay(r.Context(), tx, p, origin{})
		return err
	})
	if err == nil {
		header.Set("Location", "/payments/"+url.PathEscape(p.id))
	}
	return answer, err
}

func (o *office) postCancellation(r *http.Request, body []byte, _ http.Header) (answer cancelAnswer, err error) {
	c, err := parseCancellation(body, r.PathValue("id"))
	if err != nil {
		return answer, err
	}
	err = o.inTx(r.Context(), func(tx message.Tx) (err error) {
		answer, err = o.cancel(r.Context(), tx, c, origin{})
		return err
	})
	return answer, err
}

// A standing is a payment as it is now, with its file once that is certain.
type standing struct {
	receipt
	recall
}

func (o *office) getPayment(r *http.Request, _ []byte, _ http.Header) (answer standing, err error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return answer, &refusal{"id", errNoPayment}
	}
	err = o.inTx(r.Context(), func(tx message.Tx) error {
		p, err := findPayment(r.Context(), tx, id)
		switch {
		case err != nil:
			return err
		case p == nil:
			return &refusal{"id", errNoPayment}
		}
		if answer.receipt = p.receipt; p.Status == pending || p.Status == cancelled {
			return nil
		}
		b, err := loadBatch(r.Context(), tx, p.Batch)
		answer.recall = b.recall()
		return err
	})
	return answer, err
}

func (o *office) fail(w http.ResponseWriter, r *http.Request, err error) {
	// A commit can take effect and yet fail to say so.
	const advice = "; it may or may not have taken effect, so send it again with the same id"
	switch _, refused := errors.AsType[*refusal](err); {
	case errors.Is(err, errIDTaken):
		program.Problem(w, http.StatusConflict, err.Error())
	case errors.Is(err, errNoPayment):
		program.Problem(w, http.StatusNotFound, err.Error())
	case errors.Is(err, errTooLarge):
		program.Problem(w, http.StatusRequestEntityTooLarge, err.Error())
	case refused:
		program.Problem(w, http.StatusBadRequest, err.Error())
	case store.Transient(err), store.Cancelled(err), r.Context().Err() != nil:
		program.Problem(w, http.StatusServiceUnavailable, "the request found the database away or busy"+advice)
	default:
		o.log.ErrorContext(r.Context(), "a request failed", "path", r.URL.Path, "error", err)
		program.Problem(w, http.StatusInternalServerError, "the request failed, and the log has the cause"+advice)
	}
}
