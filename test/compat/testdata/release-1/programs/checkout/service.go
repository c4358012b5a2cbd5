package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/lib/pq"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/sql/schema"
)

// A service is the plumbing of one process.
type service struct {
	settings
	db    *sql.DB
	redis *redispub.Transport
	in    *inbox.Inbox
	out   *outbox.Outbox
	mux   *http.ServeMux
	parts []part
}

// A part runs for as long as its service does.
type part interface{ Run(context.Context) error }

// run sets the service up, waiting for its database if need be, and runs it
// until ctx ends.
func (s *service) run(ctx context.Context, setUp func(context.Context, *service) error) error {
	connector, err := pq.NewConnector(s.Database)
	if err != nil {
		return errors.New("AMENDS_DATABASE_URL is not a PostgreSQL URL") // err may repeat the password
	}
	s.db = sql.OpenDB(connector)
	defer s.db.Close()
	s.db.SetMaxOpenConns(16)
	s.db.SetMaxIdleConns(16)
	if s.redis, err = redispub.Open(s.Redis); err != nil {
		return err
	}
	defer s.redis.Close()

	for {
		s.mux, s.parts = http.NewServeMux(), nil
		if err = setUp(ctx, s); err == nil {
			return s.serve(ctx)
		}
		slog.Warn("cannot start yet", "error", err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func (s *service) serve(ctx context.Context) error {
	s.mux.HandleFunc("GET /readyz", s.ready)
	server := &http.Server{Addr: s.Listen, Handler: s.mux, ReadTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range s.parts {
		group.Go(func() error { return p.Run(ctx) })
	}
	// A request that this cuts off is safe to repeat.
	context.AfterFunc(ctx, func() { server.Close() })
	group.Go(func() error {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

func (s *service) ready(w http.ResponseWriter, _ *http.Request) {
	for _, p := range s.parts {
		if p, ok := p.(interface{ Ready() error }); ok && p.Ready() != nil {
			http.Error(w, fmt.Sprint(p.Ready()), http.StatusServiceUnavailable)
			return
		}
	}
}

// connect gives the service its tables, an inbox, and an outbox with its jobs.
func (s *service) connect(ctx context.Context, tables string) error {
	s.in = inbox.New(s.db, s.redis, inbox.Config{Consumer: s.Name, Mode: s.Transport})
	s.out = outbox.New(s.db, s.redis, outbox.Config{})
	scheduler, err := jobs.New(s.db, jobs.Config{Resend: "1s", Purge: "10m"})
	s.parts = append(s.parts, s.in, s.out, scheduler)
	return cmp.Or(err, schema.Migrate(ctx, s.db), s.create(ctx, tables))
}

// create stands for your own migrations. The lock lets replicas start together.
func (s *service) create(ctx context.Context, tables string) error {
	_, err := s.db.ExecContext(ctx, `SELECT pg_advisory_xact_lock(1);`+tables)
	return err
}

// declare lets this service send to a consumer, and routes events to it.
func (s *service) declare(ctx context.Context, consumer string, events ...string) error {
	return s.out.Declare(ctx, outbox.Consumer{Name: consumer, Events: events, Mode: s.Transport, ResendAfter: 2 * time.Second})
}
