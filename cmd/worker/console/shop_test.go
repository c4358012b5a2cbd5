package console_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/cmd/worker/console"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const token, readToken = "the token for changes", "the token for looking"

// A site is a console on a loopback server.
type site struct {
	t   *testing.T
	db  *sql.DB
	url string
}

func serve(t *testing.T, db *sql.DB, config admin.Config) site {
	server := httptest.NewServer(console.New(admin.New(db, config), console.Config{
		Token: token, ReadToken: readToken, Logger: testenv.Logger(t), Schedules: map[string]string{"resend": "1s", "purge": "10m"},
	}))
	t.Cleanup(server.Close)
	return site{t, db, server.URL}
}

// newSite returns the console of a database on which nothing runs.
func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 's', 'r'), ('mail', 's2', 'r2')`)
	return serve(t, db, admin.Config{})
}

// dead adds n dead messages, and returns the id of one.
func (s site) dead(n int, consumer, text string) string {
	s.t.Helper()
	return harness.Value[string](s.t, s.db, `
		INSERT INTO amends.outbox (consumer, type, key, state, attempt, failures, error, correlation_id, payload)
		SELECT $2, $3, $3 || i, 'dead', 1, 1, $3, $3, json_build_object('Note', $3::text, 'Customer', 1000 + i)
		FROM generate_series(1, $1) i RETURNING message_id`, n, consumer, text)
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// send makes a request with only the given headers, as names and values. It follows no redirect.
func (s site) send(method, path string, form url.Values, headers ...string) answer {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(form.Encode()))
	harness.Must(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	harness.Must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Must(s.t, err)
	return answer{s.t, response.StatusCode, response.Header, string(body)}
}

func (s site) get(path string) answer {
	s.t.Helper()
	return s.send(http.MethodGet, path, nil, "Authorization", "Bearer "+token, "Accept", "text/html")
}

func (s site) post(path string, form url.Values) answer {
	s.t.Helper()
	return s.send(http.MethodPost, path, form, "Authorization", "Bearer "+token)
}

func (a answer) is(status int, texts ...string) answer {
	a.t.Helper()
	_, main, _ := strings.Cut(a.body, "<main")
	if main == "" {
		main = a.body
	}
	if a.status != status {
		a.t.Errorf("got status %d, want %d: %.2000s", a.status, status, main)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("the answer lacks %q: %.2000s", text, main)
		}
	}
	return a
}

type order struct {
	ID       string
	Product  string
	Amount   int
	Customer int
}

var (
	sale    = message.Define[order, message.None]("RecordSale")
	reserve = message.Define[order, message.None]("Reserve")
	release = message.Define[order, message.None]("Release")
)

// A shop is a sender with a saga, a consumer and a console, all running. Until
// fixed is set, sales of lamps and all refunds fail.
type shop struct {
	site
	*harness.Harness
	out      *outbox.Outbox
	engine   *saga.Engine
	checkout *saga.Saga[order]
	fixed    atomic.Bool
}

func newShop(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	s := &shop{Harness: harness.New(t, outbox.Consumer{MaxFailures: 2, ResendAfter: 5 * time.Second})}
	s.site = serve(t, s.Sender, admin.Config{Transport: s.Net.Transport, Peers: []admin.Peer{{Name: harness.Consumer, DB: s.Receiver}}})
	s.out = s.Outbox()
	s.engine = saga.New(s.Sender, saga.Config{Outbox: s.out, Logger: testenv.Logger(t)})

	in := s.Inbox()
	for _, kind := range []message.Type[order, message.None]{sale, reserve, release} {
		harness.Must(t, inbox.Handle(in, kind, func(_ context.Context, _ message.Tx, m inbox.Message[order]) (message.None, error) {
			if m.Payload.Product == "lamp" && !s.fixed.Load() {
				return nil, errors.New(`no price list for product "lamp" in region EU`)
			}
			return nil, nil
		}))
	}
	var err error
	s.checkout, err = saga.Register(t.Context(), s.engine, s.steps())
	harness.Must(t, err)
	harness.Must(t, outbox.OnRejected(s.out, sale, func(context.Context, message.Tx, outbox.Rejected[order]) error { return nil }))
	_, err = saga.Register(t.Context(), s.engine, returns())
	harness.Must(t, err)
	harness.Start(t, in)
	harness.Start(t, s.engine)
	harness.Start(t, s.out)
	s.Resend()
	return s
}

func nothing(context.Context, message.Tx, *order) error { return nil }

func (s *shop) steps() saga.Steps[order] {
	whole := func(o order) order { return o }
	return saga.Steps[order]{Name: "checkout", Retry: saga.Retry{Attempts: 2, After: time.Millisecond}, Steps: []saga.Step[order]{{
		Name: "reserve", Do: saga.Remote(harness.Consumer, reserve, whole, nil), Undo: saga.Remote(harness.Consumer, release, whole, nil),
	}, {
		Name: "charge",
		Do:   saga.Local(nothing),
		Undo: saga.Local(func(context.Context, message.Tx, *order) error {
			if !s.fixed.Load() {
				return errors.New("refund: the payment gateway answered 503")
			}
			return nil
		}),
	}, {
		Name: "ship",
		Do: saga.Local(func(_ context.Context, _ message.Tx, o *order) error {
			if o.Product == "piano" {
				return saga.Reject("no courier takes pianos")
			}
			return nil
		}),
	}}}
}

// checkOut runs a checkout as far as it goes. That of a piano gets stuck.
func (s *shop) checkOut(key, product string, want saga.Status) {
	t := s.t
	t.Helper()
	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		_, err := s.checkout.Start(t.Context(), tx, key, order{key, product, 1, 123})
		return err
	})
	testenv.Eventually(t, key+" is "+string(want), func() bool {
		instance, err := s.engine.Lookup(t.Context(), "checkout", key)
		return err == nil && instance.Status == want && len(instance.Tasks) <= 1
	})
}

// sellLamp returns a message that is dead.
func (s *shop) sellLamp(customer int, options ...outbox.Option) uuid.UUID {
	s.t.Helper()
	id := s.Send(s.out, sale.New(order{Product: "lamp", Amount: 2, Customer: customer}), options...)
	harness.Await(s.t, s.Sender, "dead", `SELECT state FROM amends.outbox WHERE message_id = $1`, id)
	return id
}
