package cli

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/cli/web"
)

// handler answers the health checks and /metrics, and passes other requests to the
// service once it has started.
func (e *Env) handler(service *atomic.Pointer[Service], protect func(http.Handler) http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "alive", http.StatusOK)
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := service.Load().ready(); err != nil {
			web.Problem(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		http.Error(w, "ready", http.StatusOK)
	})
	mux.Handle("GET /metrics", e.telemetry.Metrics)
	routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch s := service.Load(); {
		case s == nil:
			web.Problem(w, http.StatusServiceUnavailable, errStarting.Error())
		case s.Routes == nil:
			http.NotFound(w, r)
		default:
			s.Routes.ServeHTTP(w, r)
		}
	})
	mux.Handle("/", e.telemetry.Trace(amendshttp.Correlate(protect(routes))))
	return mux
}

// protectAPI returns middleware that requires AMENDS_API_TOKEN if that is set. If
// not, it admits only clients on this machine, and addr must be a loopback address.
func (e *Env) protectAPI(addr net.Addr) (func(http.Handler) http.Handler, error) {
	if token := string(e.Settings.APIToken); token != "" {
		return func(h http.Handler) http.Handler { return web.RequireToken(token, h) }, nil
	}
	if tcp, ok := addr.(*net.TCPAddr); !ok || !tcp.IP.IsLoopback() {
		return nil, &settings.Error{Name: "AMENDS_API_TOKEN", Err: fmt.Errorf(
			"not set, and AMENDS_LISTEN=%s is open to other machines; set a token, such as from openssl rand -hex 16, or listen on 127.0.0.1",
			e.Settings.Listen)}
	}
	ownName, _, _ := net.SplitHostPort(string(e.Settings.Listen)) // It is "" if the setting is.
	return func(h http.Handler) http.Handler { return web.RequireLocalHost(ownName, h) }, nil
}
