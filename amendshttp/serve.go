package amendshttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/amends/amends/internal/logutil"
)

// limits bound what clients can make a server hold.
type limits struct {
	connections int
	// requests is below connections, which leaves room for health checks.
	requests int
	// unfinishedBytes is the total size of the requests that are still arriving.
	unfinishedBytes int
	// readTimeout is for a whole request. It is short, so that a stalled client
	// cannot delay a shutdown for long.
	readTimeout time.Duration
}

// Serve answers plain HTTP on l until ctx ends, and then finishes the requests in
// progress. Slow or stalled clients can neither exhaust its memory nor keep other
// clients out:
//
//   - A request must arrive within 5 seconds, with at most 64 KiB of headers.
//   - It keeps at most 1,024 connections, and 8 MiB of requests that are still
//     arriving, where each header line counts 200 bytes extra. Past either limit it
//     closes the connection that has waited longest for its client, and never one
//     whose request h is working on.
//   - It works on at most 1,000 requests, and answers more with 503. /healthz,
//     /readyz and /metrics do not count.
//
// It reads a body before it calls h, and answers one over 1 MiB with 413.
func Serve(ctx context.Context, l net.Listener, h http.Handler, log *slog.Logger) error {
	return serve(ctx, l, h, log, limits{connections: 1024, requests: 1000, unfinishedBytes: 8 << 20, readTimeout: 5 * time.Second})
}

type connKey struct{}

func serve(ctx context.Context, l net.Listener, h http.Handler, log *slog.Logger, limit limits) error {
	repeats := logutil.NewRepeats(log)
	server := &http.Server{
		Handler:        receive(limitRequests(h, limit.requests, repeats)),
		ReadTimeout:    limit.readTimeout,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext:    func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(&limitedListener{Listener: l, limit: limit, repeats: repeats}) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving HTTP: %w", err)
	case <-ctx.Done():
		err := server.Shutdown(context.WithoutCancel(ctx))
		<-failed
		return err
	}
}

const maxBodyBytes = 1 << 20

// receive calls next only once the whole request has arrived. So a stalled client
// does not count as a request in progress, and closing its connection is safe.
func receive(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, _ := r.Context().Value(connKey{}).(*limitedConn) // serve has put it there.
		if r.ContentLength != 0 {
			c.startBody()
			body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
			if err != nil {
				refuseBody(w, err)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		if c.startWork() {
			defer c.awaitClient()
			next.ServeHTTP(w, r)
		}
	})
}

func refuseBody(w http.ResponseWriter, err error) {
	w.Header().Set("Connection", "close")
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		refuse(w, http.StatusRequestEntityTooLarge, "body is over the server's limit of 1 MiB")
		return
	}
	refuse(w, http.StatusBadRequest, "body could not be read: "+err.Error())
}

func limitRequests(next http.Handler, limit int, repeats *logutil.Repeats) http.Handler {
	slots := make(chan struct{}, limit)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path == "/healthz" || path == "/readyz" || path == "/metrics" {
			next.ServeHTTP(w, r)
			return
		}
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next.ServeHTTP(w, r)
		default:
			repeats.Warn("refusing HTTP requests, as too many are in progress", "limit", limit)
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("the server is at its limit of %d requests; nothing was done, so try again", limit))
		}
	})
}
