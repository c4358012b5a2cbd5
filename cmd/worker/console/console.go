// Package console is the worker's web console. It shows what package admin
// reports, as pages rendered on the server, and makes its changes through admin.
//
// Every route needs a token. A change is a POST from the console's own origin.
// Users' text is never markup, and nothing is fetched from another host.
package console

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/logutil"
)

// Config is what a Console needs besides its database.
type Config struct {
	// Token allows everything, and ReadToken only looking. An empty one opens nothing.
	Token, ReadToken string
	// Schedules are those of this worker's jobs, by name.
	Schedules map[string]string
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// A Console is an http.Handler, to be served at the root.
type Console struct {
	client    *admin.Client
	keys      []key
	schedules map[string]string
	repeats   *logutil.Repeats
	handler   http.Handler
}

// New returns a Console for the client's database. It does no I/O.
func New(client *admin.Client, config Config) *Console {
	c := &Console{
		client: client, schedules: config.Schedules, repeats: logutil.NewRepeats(cmp.Or(config.Logger, slog.Default())),
	}
	if config.Token != "" {
		c.keys = append(c.keys, newKey(config.Token, false))
	}
	if config.ReadToken != "" {
		c.keys = append(c.keys, newKey(config.ReadToken, true))
	}
	origin := http.NewCrossOriginProtection()
	origin.SetDenyHandler(c.handle(func(http.ResponseWriter, *http.Request) error {
		return refuse(http.StatusForbidden, "The request came from another site, so nothing was changed. A proxy in front must pass the Host header on.")
	}))
	c.handler = origin.Handler(c.guard(c.routes()))
	return c
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	// A saga's name and key go in the query, as a path cannot hold ".." or "//".
	for pattern, page := range map[string]handler{
		"GET /{$}":              c.overview,
		"GET /charts":           c.charts,
		"GET /messages":         c.messages,
		"GET /messages/{id}":    c.message,
		"GET /change/messages":  c.confirmMessages,
		"POST /change/messages": c.changeMessages,
		"GET /trace":            c.trace,
		"GET /sagas":            c.sagas,
		"GET /saga":             c.saga,
		"GET /change/saga":      c.confirmSaga,
		"POST /change/saga":     c.changeSaga,
		"GET /change/consumer":  c.confirmConsumer,
		"POST /change/consumer": c.changeConsumer,
		"GET /jobs":             c.jobs,
		"GET /change/schedule":  c.confirmRun,
		"POST /change/schedule": c.changeSchedule,
		"GET /actions":          c.actions,
		"GET /static/{name}":    serveStatic,
		"GET /":                 noSuchPage,
	} {
		mux.Handle(pattern, c.handle(page))
	}
	return mux
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", assets().policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	c.handler.ServeHTTP(w, r)
}

// A handler answers a request, or returns why it cannot.
type handler func(http.ResponseWriter, *http.Request) error

func (c *Console) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := parseForm(w, r)
		if err == nil {
			err = h(w, r)
		}
		if err != nil {
			c.fail(w, r, err)
		}
	}
}

func noSuchPage(_ http.ResponseWriter, r *http.Request) error {
	return refuse(http.StatusNotFound, `The console has no page at "%.80s".`, r.URL.Path)
}
