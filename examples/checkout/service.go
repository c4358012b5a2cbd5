package main

import (
	"context"
	"database/sql"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
)

// A service is one process.
type service struct {
	settings
	db     *sql.DB
	redis  *redispub.Transport
	client *amends.Client // nil in the gateway
	mux    *http.ServeMux
}

// run sets the service up, waiting for its database if need be, and runs it
// until ctx ends.
func (s *service) run(ctx context.Context, setUp func(context.Context, *service) error) (err error) {
	if s.db, err = amends.OpenPostgres(s.Database, amends.PoolSize(16)); err != nil {
		return err
	}
	defer s.db.Close()
	if s.redis, err = redispub.Open(s.Redis); err != nil {
		return err
	}
	defer s.redis.Close()

	for ctx.Err() == nil {
		s.mux = http.NewServeMux()
		err := setUp(ctx, s)
		if err == nil {
			return s.serve(ctx)
		}
		if !amends.IsOutage(err) && ctx.Err() == nil {
			return err
		}
		slog.Warn("waiting for the database", "error", err)
		time.Sleep(time.Second)
	}
	return nil
}

func (s *service) serve(ctx context.Context) error {
	s.mux.HandleFunc("GET /readyz", s.ready)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Listen)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if s.client != nil {
		group.Go(func() error { return s.client.Run(ctx) })
	}
	group.Go(func() error { return amendshttp.Serve(ctx, listener, s.mux, slog.Default()) })
	return group.Wait()
}

func (s *service) ready(w http.ResponseWriter, _ *http.Request) {
	if s.client == nil {
		return
	}
	if err := s.client.Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// connect gives the service its tables and its client.
func (s *service) connect(ctx context.Context, tables string) (err error) {
	if err := amends.Migrate(ctx, s.db); err != nil {
		return err
	}
	if err := s.create(ctx, tables); err != nil {
		return err
	}
	s.client, err = amends.New(s.db, amends.Config{Name: s.Name, Transport: s.redis, Mode: s.Transport, Consumers: s.consumers()})
	return err
}

// create stands for your own migrations. The lock lets replicas start together.
func (s *service) create(ctx context.Context, tables string) error {
	_, err := s.db.ExecContext(ctx, `SELECT pg_advisory_xact_lock(1);`+tables)
	return err
}

// consumers lists the services that this one sends to, with the events that each gets.
func (s *service) consumers() (consumers []outbox.Consumer) {
	add := func(name string, events ...string) {
		consumers = append(consumers, outbox.Consumer{Name: name, Events: events, Mode: s.Transport, ResendAfter: 2 * time.Second})
	}
	if s.Style != "choreographed" {
		if s.Name == "order" {
			add("stock")
			add("payment")
		}
		return consumers
	}
	for _, r := range routes {
		if r.from == s.Name {
			add(r.to, r.event.Name())
		}
	}
	if s.Name == "payment" {
		add("payment") // It sends itself the commands that call the gateway.
	}
	return consumers
}
