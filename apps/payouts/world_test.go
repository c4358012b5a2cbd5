package payouts

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	payoutssql "github.com/amends/amends/sql/payouts"
	"github.com/amends/amends/test/harness"
)

// With childVariable set, the test binary is the payouts program. It kills
// itself at the milestone that the variable names, if any.
const childVariable = "PAYOUTS_TEST_CHILD"

func TestMain(m *testing.M) {
	fatal, child := os.LookupEnv(childVariable)
	if !child {
		testenv.Main(m)
	}
	programWith(func(m milestone) {
		if m == milestone(fatal) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}).Main()
}

const (
	payerIBAN = "DE89370400440532013000"
	payeeIBAN = "NL91ABNA0417164300"

	// Two Tuesday mornings, which will always be ahead and behind.
	future, futureDay = "2200-06-03T09:00:00Z", "2200-06-03"
	past              = "2020-06-02T09:00:00Z"
)

// A world is a database, a folder, and the program that works on them.
type world struct {
	testing.TB
	db     *sql.DB
	dir    string
	env    []string
	redis  *servers.Redis
	server *servers.Process
	// service works on the same database from within the test.
	service *service
	// uploads is what the uploader has taken away, in order.
	uploads []upload
}

func newWorld(t testing.TB) *world {
	t.Helper()
	db, url := harness.Database(t)
	return worldOn(t, db, url)
}

// worldOn returns a world on a database that has the engine's tables.
func worldOn(t testing.TB, db *sql.DB, url string) *world {
	t.Helper()
	harness.Must(t, payoutssql.Migrate(t.Context(), db))
	port, err := servers.FreePort()
	harness.Must(t, err)
	w := &world{TB: t, db: db, dir: filepath.Join(t.TempDir(), "out"), server: &servers.Process{Listen: servers.Addr(port)}}
	harness.Must(t, os.Mkdir(w.dir, 0o750))
	w.env = []string{
		"AMENDS_DATABASE_URL=" + url, "AMENDS_PAYOUTS_DIR=" + w.dir, "AMENDS_MIGRATE=false",
		"AMENDS_RESEND_AFTER=300ms", "AMENDS_RESEND_SCHEDULE=200ms", "GORACE=atexit_sleep_ms=0 halt_on_error=1", childVariable + "=",
	}
	w.service, err = newService(t.Context(), &cli.Env{DB: db, Log: testenv.Logger(t)}, amends.Config{})
	harness.Must(t, err)
	return w
}

// start starts the server, which will die at the fatal milestone if there is one.
func (w *world) start(fatal milestone) *servers.Process {
	w.Helper()
	if w.redis == nil {
		w.redis = testenv.Redis(w)
	}
	w.server = &servers.Process{
		Path: os.Args[0], Args: []string{"serve"}, Listen: w.server.Listen, Output: w.Output(),
		Env: append(slices.Clone(w.env), "AMENDS_REDIS_URL="+w.redis.URL(), childVariable+"="+string(fatal)),
	}
	harness.Must(w, w.server.Start())
	w.Cleanup(w.server.Kill)
	return w.server
}

func (w *world) serve() {
	w.Helper()
	harness.Must(w, w.start("").WaitReady(w.Context()))
}

// try runs a command, and returns its exit status and all that it printed.
func (w *world) try(args ...string) (int, string) {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), os.Args[0], args...)
	cmd.Env = w.env
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		harness.Must(w, err)
	}
	return cmd.ProcessState.ExitCode(), string(out)
}

func (w *world) run(args ...string) string {
	w.Helper()
	status, out := w.try(args...)
	if status != 0 {
		w.Fatalf("payouts %q exited with %d: %s", args, status, out)
	}
	return out
}

func accountArgs(merchant string, more ...string) []string {
	return append([]string{
		"account", "set", "B1", merchant, "--name", "Café Nord", "--iban", payerIBAN, "--cutoff", "16:00", "--zone", "Europe/Berlin",
	}, more...)
}

func (w *world) account(merchant string, more ...string) {
	w.Helper()
	w.run(accountArgs(merchant, more...)...)
}

// fields is a request or an answer. An answer's HTTP status is under "http".
type fields map[string]string

// order returns a payment for M1 on the future day, with pairs of other fields.
func order(id string, pairs ...string) fields {
	f := fields{"id": id, "bank": "B1", "merchant": "M1", "currency": "EUR", "amount": "19.99", "name": "Ada", "iban": payeeIBAN, "time": future}
	for pair := range slices.Chunk(pairs, 2) {
		f[pair[0]] = pair[1]
	}
	return f
}

func (f fields) json() []byte {
	body, _ := json.Marshal(f) // Strings always can be.
	return body
}

func flatten(object []byte) (fields, error) {
	var values map[string]any
	err := json.Unmarshal(object, &values)
	f := fields{}
	for name, value := range values {
		f[name] = fmt.Sprint(value)
	}
	return f, err
}

func call(address, method, path string, body []byte) (fields, error) {
	request, err := http.NewRequest(method, "http://"+address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var text bytes.Buffer
	if _, err := text.ReadFrom(response.Body); err != nil {
		return nil, err
	}
	answer, err := flatten(text.Bytes())
	answer["http"] = fmt.Sprint(response.StatusCode)
	return answer, err
}

func (w *world) ask(method, path string, body []byte) fields {
	w.Helper()
	answer, err := call(w.server.Listen, method, path, body)
	harness.Must(w, err)
	return answer
}

func (w *world) pay(f fields) fields  { return w.ask("POST", "/payments", f.json()) }
func (w *world) get(id string) fields { return w.ask("GET", "/payments/"+url.PathEscape(id), nil) }

func (w *world) cancel(id string) fields {
	return w.ask("POST", "/payments/"+url.PathEscape(id)+"/cancel", nil)
}

// expect checks some of an answer's fields, given in pairs, and returns it.
func (w *world) expect(answer fields, pairs ...string) fields {
	w.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if answer[pair[0]] != pair[1] {
			w.Errorf("%s is %q, want %q, in %v", pair[0], answer[pair[0]], pair[1], answer)
		}
	}
	return answer
}

func (w *world) expectSame(got, want fields) {
	w.Helper()
	if !maps.Equal(got, want) {
		w.Errorf("got %v, want %v", got, want)
	}
}

func (w *world) expectIn(text, want string) {
	w.Helper()
	if !strings.Contains(text, want) {
		w.Errorf("%q is not in: %s", want, text)
	}
}

func (w *world) inTx(work func(message.Tx) error) {
	w.Helper()
	harness.Must(w, w.service.inTx(w.Context(), work))
}

// take takes a payment in with no server, and returns its batch.
func (w *world) take(f fields) string {
	w.Helper()
	var r receipt
	w.inTx(func(tx message.Tx) (err error) {
		r, err = w.service.pay(w.Context(), tx, w.parse(f), origin{})
		return err
	})
	return r.Batch
}

func (w *world) parse(f fields) payment {
	w.Helper()
	p, err := parsePayment(f.json())
	harness.Must(w, err)
	return p
}

func (w *world) close(batch string) {
	w.Helper()
	w.inTx(func(tx message.Tx) error { return w.service.closeBatch(w.Context(), tx, batch) })
}

// await waits until a batch and its saga are both in a state.
func (w *world) await(batch string, state status) {
	w.Helper()
	want := string(state) + " " + string(state) + " running"
	if state == exported || state == empty {
		want = strings.Replace(want, "running", "completed", 1)
	}
	harness.Await(w, w.db, want, `SELECT concat_ws(' ', b.status, s.state, s.status) FROM payout_batch b JOIN amends.sagas s ON s.key = b.id WHERE b.id = $1`, batch)
}
