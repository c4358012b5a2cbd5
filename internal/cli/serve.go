package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/release"
)

// A Task runs until its context ends, and then finishes the work in progress.
type Task func(context.Context) error

// A Service is the work of a long-running command.
type Service struct {
	// Client is run, and answers /readyz.
	Client *amends.Client
	// Tasks run beside the Client. An error from any of them stops them all.
	Tasks []Task
	// Routes, if set, answers all but the health checks and /metrics. Each of its
	// requests has a correlation id, and a span if they are exported.
	Routes http.Handler

	takesRequests bool
}

var errStarting = errors.New("still waiting for the database")

// ready returns why the service cannot accept work, or nil. A service that takes
// requests needs only its database for that. s is nil until the service has started.
func (s *Service) ready() error {
	if s == nil {
		return errStarting
	}
	if s.takesRequests {
		return s.Client.Ready()
	}
	return s.Client.Delivering()
}

// delivering returns why messages cannot move, or nil.
func (s *Service) delivering() error {
	if s == nil {
		return errStarting
	}
	return s.Client.Delivering()
}

// A Starter builds a Service on a migrated database. It is called again if it
// fails because of an outage.
type Starter func(context.Context) (*Service, error)

// Serve runs a service until ctx ends, then finishes the requests and the work
// in progress. It answers health checks from the first moment, and waits for as
// long as the database is away.
func (e *Env) Serve(ctx context.Context, start Starter) error { return e.serve(ctx, start, false) }

// ServeAPI is Serve for routes that AMENDS_API_TOKEN protects. Without a token it
// refuses to listen beyond loopback. The service stays ready while Redis is away.
func (e *Env) ServeAPI(ctx context.Context, start Starter) error {
	return e.serve(ctx, start, true)
}

func (e *Env) serve(ctx context.Context, start Starter, takesRequests bool) error {
	if !e.RedisOptional {
		if err := e.Settings.RequireRedis(); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(string(e.Settings.Listen), e.program.Listen))
	if err != nil {
		return fmt.Errorf("%w; choose another address with AMENDS_LISTEN", err)
	}
	protect := func(h http.Handler) http.Handler { return h }
	if takesRequests {
		if protect, err = e.protectAPI(listener.Addr()); err != nil {
			return errors.Join(err, listener.Close())
		}
	}
	settings.WarnUnknown(e.Log)
	e.Log.Info("listening", "address", listener.Addr().String(), "version", release.Version())

	var service atomic.Pointer[Service]
	gauges, err := e.telemetry.Gauges(e.DB,
		func() error { return service.Load().ready() }, func() error { return service.Load().delivering() })
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return amendshttp.Serve(ctx, listener, e.handler(&service, protect), e.Log)
	})
	group.Go(func() error {
		<-ctx.Done()
		e.Log.Info("stopping")
		return nil
	})
	group.Go(func() error {
		s, err := e.startWhenUp(ctx, start)
		if s == nil {
			return err
		}
		group.Go(func() error { return gauges.Run(ctx) })
		// These stop at the signal, however long an HTTP client delays the exit. The
		// message of a request that finishes later waits in the outbox.
		group.Go(func() error { return s.Client.Run(ctx) })
		for _, task := range s.Tasks {
			group.Go(func() error { return task(ctx) })
		}
		s.takesRequests = takesRequests
		service.Store(s)
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	e.Log.Info("stopped")
	return nil
}

// startWhenUp returns no service and no error if ctx ends first.
func (e *Env) startWhenUp(ctx context.Context, start Starter) (*Service, error) {
	for waited := false; ; waited = true {
		var s *Service
		err := e.Connect(ctx)
		if err == nil {
			s, err = start(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case err == nil:
			e.Log.Info("started")
			return s, nil
		case !pg.Transient(err):
			return nil, err
		case !waited:
			e.Log.Warn("waiting for the database", "error", err)
		}
		if !loop.Sleep(ctx, loop.Pause) {
			return nil, nil
		}
	}
}
