package program

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/cmd/internal/web"
)

// frontDoor answers the health checks and scrapes, and hands the rest to the
// service once it has started.
func (e *Env) frontDoor(service *atomic.Pointer[Service]) http.Handler {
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
	mux.Handle("/", e.telemetry.Trace(amendshttp.Correlate(routes)))
	return mux
}

func serveHTTP(ctx context.Context, l net.Listener, h http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: h,
		// Shorter than grace, so that a stalled client cannot spoil a shutdown.
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving HTTP: %w", err)
	case <-ctx.Done():
		log.Info("stopping")
		err := server.Shutdown(context.WithoutCancel(ctx))
		<-failed
		return err
	}
}
