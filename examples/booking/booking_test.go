package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestARequestIsAnsweredAndSafeToRepeat(t *testing.T) {
	db, address := start(t, "@yearly", &mailAPI{})
	const suite, attic = `{"room":"suite","night":"2999-01-01","email":"a@example.com"}`, `{"room":"attic","night":"2999-01-01","email":"a@example.com"}`

	first := post(t, address, "alpine", "k1", suite, http.StatusCreated)
	if again := post(t, address, "alpine", "k1", suite, http.StatusCreated); again != first {
		t.Errorf("the repeat got %s, and the first request %s", again, first)
	}
	post(t, address, "alpine", "k1", attic, http.StatusUnprocessableEntity)
	post(t, address, "alpine", "k2", suite, http.StatusConflict)
	post(t, address, "harbour", "k1", suite, http.StatusCreated)
	post(t, address, "nobody", "k1", suite, http.StatusForbidden)
	post(t, address, "alpine", "", suite, http.StatusBadRequest)

	harness.Expect(t, db, "alpine harbour", `SELECT string_agg(tenant, ' ' ORDER BY id) FROM bookings`)
}

func TestMailWaitsForRetryAfter(t *testing.T) {
	api := &mailAPI{}
	db, address := start(t, "@yearly", api)

	post(t, address, "alpine", "k1", `{"room":"1","night":"2999-01-01","email":"a@example.com"}`, http.StatusCreated)
	post(t, address, "harbour", "k1", `{"room":"1","night":"2999-01-01","email":"nowhere"}`, http.StatusCreated)

	await(t, db, "both mails have a verdict", `SELECT bool_and(mail <> 'pending') FROM bookings`)
	harness.Expect(t, db, "sent, not sent: the address was refused", `SELECT string_agg(mail, ', ' ORDER BY id) FROM bookings`)
	api.mu.Lock()
	defer api.mu.Unlock()
	for key, times := range api.calls {
		if len(times) != 2 || times[1].Sub(times[0]) < time.Second {
			t.Errorf("the calls for %s came at %v, want two, a second apart", key, times)
		}
	}
}

func TestTheNightlyJobSeesOnlyItsTenant(t *testing.T) {
	db, _ := start(t, "1s", &mailAPI{})

	// The service has no schedule for a tenant that is added after its start.
	await(t, db, "the schedules are stored", `SELECT count(*) = 2 FROM amends.schedules`)
	execute(t, db, `INSERT INTO tenants VALUES ('new');
		INSERT INTO bookings (tenant, room, night, email)
		SELECT name, '1', night, '' FROM tenants, unnest('{2001-01-01,2999-01-01}'::date[]) AS night`)

	await(t, db, "both jobs have run", `SELECT count(*) >= 2 FROM bookings WHERE past`)
	harness.Expect(t, db, "alpine 2001-01-01, harbour 2001-01-01",
		`SELECT string_agg(tenant || ' ' || night, ', ' ORDER BY tenant) FROM bookings WHERE past`)
}

// A mailAPI answers the first call for each key with 429.
type mailAPI struct {
	mu    sync.Mutex
	calls map[string][]time.Time
}

func (api *mailAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api.mu.Lock()
	defer api.mu.Unlock()
	if api.calls == nil {
		api.calls = map[string][]time.Time{}
	}
	key := r.Header.Get("Idempotency-Key")
	api.calls[key] = append(api.calls[key], time.Now())
	var b booking
	switch {
	case len(api.calls[key]) == 1:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case json.NewDecoder(r.Body).Decode(&b) != nil || !strings.Contains(b.Email, "@"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}

// start runs the service as booking_app. It returns the owner's pool and the service's address.
func start(t *testing.T, nightly string, api *mailAPI) (*sql.DB, string) {
	t.Helper()
	db, ownerURL := testenv.Database(t)
	must(t, amends.Migrate(t.Context(), db))
	schema, err := os.ReadFile("schema.sql")
	must(t, err)
	execute(t, db, `DO $$ BEGIN CREATE ROLE booking_app LOGIN; EXCEPTION WHEN duplicate_object THEN END $$`)
	execute(t, db, string(schema))
	appURL, err := url.Parse(ownerURL)
	must(t, err)
	appURL.User = url.User("booking_app")

	mail := httptest.NewServer(api)
	t.Cleanup(mail.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer listener.Close()
		if err := run(ctx, settings{databaseURL: appURL.String(), mailURL: mail.URL, nightly: nightly}, listener); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return db, listener.Addr().String()
}

// post repeats the request while it is pending, checks the status, and returns the body.
func post(t *testing.T, address, tenant, key, body string, want int) string {
	t.Helper()
	var status int
	var answer []byte
	testenv.Eventually(t, "the request has a result", func() bool {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("http://%s/bookings", address), strings.NewReader(body))
		must(t, err)
		req.Header.Set("Tenant", tenant)
		req.Header.Set("Idempotency-Key", key)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
		must(t, err)
		status = resp.StatusCode
		return status != http.StatusAccepted
	})
	if status != want {
		t.Fatalf("%s with key %q got %d %s, want %d", tenant, key, status, answer, want)
	}
	return string(answer)
}

func await(t *testing.T, db *sql.DB, what, query string) {
	t.Helper()
	testenv.Eventually(t, what, func() (done bool) {
		must(t, db.QueryRowContext(t.Context(), query).Scan(&done))
		return done
	})
}

func execute(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statements)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
