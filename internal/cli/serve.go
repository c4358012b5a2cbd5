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

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/release"
	"github.com/amends/amends/message"
)

// A Task runs until its context ends, and finishes the work in hand.
type Task func(context.Context) error

// A Service is the work of a long-running command.
type Service struct {
	// Tasks run side by side. An error from one stops them all.
	Tasks []Task
	// Ready says why the service cannot do its work at the moment, or nil.
	Ready func() error
	// Routes, if set, answers all but the health checks and /metrics. Each of its
	// requests has a correlation id, and a span if they are exported.
	Routes http.Handler
}

var errStarting = errors.New("still waiting for the database")

// ready is Ready, also of a service that is nil because it has yet to start.
func (s *Service) ready() error {
	if s == nil {
		return errStarting
	}
	return s.Ready()
}

// A Starter builds a Service on a migrated database. It is called again if it
// fails because of an outage.
type Starter func(context.Context, message.Transport) (*Service, error)

// Serve runs a service until ctx ends, then finishes the requests and the work
// in hand. It answers health checks from the first moment, and waits for as
// long as the database is away.
func (e *Env) Serve(ctx context.Context, start Starter) error { return e.serve(ctx, start, unguarded) }

// ServeAPI is Serve for routes that AMENDS_API_TOKEN protects. Without a token it
// refuses to listen beyond loopback.
func (e *Env) ServeAPI(ctx context.Context, start Starter) error {
	return e.serve(ctx, start, e.guardAPI)
}

func (e *Env) serve(ctx context.Context, start Starter, guardFor guard) error {
	transport, err := e.Transport()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(string(e.Settings.Listen), e.program.Listen))
	if err != nil {
		return fmt.Errorf("%w; choose another address with AMENDS_LISTEN", err)
	}
	protect, err := guardFor(listener.Addr())
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	settings.WarnUnknown(e.Log)
	e.Log.Info("listening", "address", listener.Addr().String(), "version", release.Version())

	var service atomic.Pointer[Service]
	gauges, err := e.telemetry.Gauges(pg.New(e.DB, pg.Options{Unprepared: true}), func() error { return service.Load().ready() })
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	group, ctx := errgroup.WithContext(ctx)
	// The tasks outlive the last request, whose message they still relay.
	taskCtx, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer stopTasks()
		return amendshttp.Serve(ctx, listener, e.frontDoor(&service, protect), e.Log)
	})
	group.Go(func() error {
		<-ctx.Done()
		e.Log.Info("stopping")
		return nil
	})
	group.Go(func() error {
		s, err := e.startWhenUp(ctx, transport, start)
		if s == nil {
			return err
		}
		group.Go(func() error { return gauges.Run(ctx) })
		for _, task := range s.Tasks {
			group.Go(func() error { return task(taskCtx) })
		}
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
func (e *Env) startWhenUp(ctx context.Context, t message.Transport, start Starter) (*Service, error) {
	for waited := false; ; waited = true {
		var s *Service
		err := e.Connect(ctx)
		if err == nil {
			s, err = start(ctx, t)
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
