package e2e

import (
	"net/http"
	"testing"
)

func TestAnOrderThatPrefersToWaitIsAnsweredWithItsState(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	early := post(t, reserve, order{1, 123}.body(), "Prefer", "wait=1")
	equal(t, "answer while sell is down", early.code, http.StatusAccepted)
	equal(t, "body while sell is down", early.body, get(t, reserve, early.header.Get("Location")).body)
	equal(t, "answer to a malformed wait", post(t, reserve, order{1, 123}.body(), "Prefer", "wait=soon").code, http.StatusAccepted)

	w.start("sell")
	for status, o := range map[string]order{`"sold"`: {2, 123}, `"rejected"`: {5, blockedCustomer}} {
		answer := post(t, reserve, o.body(), "Prefer", "respond-async, wait=99999999999999999999")
		equal(t, "answer", answer.code, http.StatusOK)
		equal(t, "status", string(answer.Status), status)
		equal(t, "body", answer.body, get(t, reserve, answer.header.Get("Location")).body)
	}
	equal(t, "stock", w.stock(), startingStock-4)
}
