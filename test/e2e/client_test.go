package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

// waitTimeout is far more than anything here should take, even on a busy machine.
const waitTimeout = 2 * time.Minute

// Without keep-alives the client never repeats a request by itself, and leaves
// no unused connection open for a shutdown to wait for.
var client = &http.Client{Timeout: waitTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// A response is an HTTP answer, with the fields of its JSON.
type response struct {
	code   int
	header http.Header
	body   string

	ID     uuid.UUID
	Status json.RawMessage // a number in a problem, a string in an order
	Reason string
	Detail string
}

// call makes a request. headers alternates names and values.
func call(ctx context.Context, p *servers.Process, method, path, body string, headers ...string) (response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+p.Listen+path, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	res, err := client.Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	r := response{code: res.StatusCode, header: res.Header, body: string(text)}
	if err == nil && strings.HasSuffix(res.Header.Get("Content-Type"), "json") {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

func post(t testing.TB, reserve *servers.Process, body string, headers ...string) response {
	t.Helper()
	r, err := call(t.Context(), reserve, http.MethodPost, "/orders", body, headers...)
	must(t, err)
	return r
}

func get(t testing.TB, p *servers.Process, path string) response {
	t.Helper()
	r, err := call(t.Context(), p, http.MethodGet, path, "")
	must(t, err)
	return r
}

// awaitStatus waits until GET /orders/{id} gives status.
func awaitStatus(t testing.TB, reserve *servers.Process, id uuid.UUID, status string) (last response) {
	t.Helper()
	testenv.Eventually(t, "the order to be "+status, func() bool {
		last = get(t, reserve, "/orders/"+id.String())
		return string(last.Status) == `"`+status+`"`
	})
	return last
}

// An order is for some amount of product.
type order struct{ amount, customer int64 }

func (o order) body() string {
	return fmt.Sprintf(`{"product":%q,"amount":%d,"customer":%d}`, product, o.amount, o.customer)
}

// orders are those that reserve has accepted, by id.
type orders map[uuid.UUID]order

// A stream is a few careful clients that place orders without a pause. Each
// repeats an order, under its Idempotency-Key, until it is accepted. One order
// in five is the blocked customer's.
type stream struct {
	t       testing.TB
	ending  chan struct{}
	clients sync.WaitGroup

	mu       sync.Mutex
	accepted orders
}

// startStream returns once orders are flowing.
func startStream(t testing.TB, reserves ...*servers.Process) *stream {
	t.Helper()
	s := &stream{t: t, ending: make(chan struct{}), accepted: orders{}}
	t.Cleanup(s.clients.Wait)
	for range 4 {
		s.clients.Go(func() {
			for n := int64(0); t.Context().Err() == nil; n++ {
				select {
				case <-s.ending:
					return
				case <-time.After(5 * time.Millisecond): // Leaves some CPU to the other tests.
					s.place(order{amount: 1 + n%3, customer: blockedCustomer + n%5}, reserves, int(n))
				}
			}
		})
	}
	s.advance()
	return s
}

func (s *stream) place(o order, reserves []*servers.Process, turn int) {
	key := uuid.NewString()
	for deadline := time.Now().Add(waitTimeout); s.t.Context().Err() == nil; turn++ {
		r, err := call(s.t.Context(), reserves[turn%len(reserves)], http.MethodPost, "/orders", o.body(), "Idempotency-Key", key)
		switch {
		case err == nil && r.code == http.StatusAccepted:
			s.mu.Lock()
			defer s.mu.Unlock()
			s.accepted[r.ID] = o
			return
		case err == nil && r.code != http.StatusServiceUnavailable, time.Now().After(deadline):
			s.t.Errorf("an order was not accepted: %d %s %v", r.code, r.body, err)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *stream) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.accepted)
}

// advance waits until more orders have been accepted.
func (s *stream) advance() {
	s.t.Helper()
	goal := s.count() + 40
	testenv.Eventually(s.t, "more orders to be accepted", func() bool { return s.count() >= goal })
}

// finish lets some more orders through, and returns all that were accepted.
func (s *stream) finish() orders {
	s.t.Helper()
	s.advance()
	close(s.ending)
	s.clients.Wait()
	return s.accepted
}
