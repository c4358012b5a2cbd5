// Trip books a flight, a hotel, a car and a seat for each passenger at once. It then
// waits for an approval, and charges. If any of that fails, the bookings are cancelled.
//
// Start with saga.go. The agency and the supplier each have a database, and use pgx.
package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
)

type settings struct {
	Name string `arg:"" name:"service" enum:"agency,supplier" help:"agency or supplier."`

	Timeout   time.Duration `env:"TRIP_TIMEOUT" default:"1m" help:"How long a trip waits for a booking, and for its approval."`
	Listen    string        `env:"AMENDS_LISTEN" required:"" help:"The host:port for HTTP."`
	Database  string        `env:"AMENDS_DATABASE_URL" required:"" help:"This service's own database."`
	Redis     string        `env:"AMENDS_REDIS_URL" required:"" help:"The Redis that both share."`
	Transport message.Mode  `env:"AMENDS_TRANSPORT" default:"pubsub" enum:"pubsub,streams" help:"One of ${enum}."`
}

// A service is one process.
type service struct {
	settings
	pool   *pgxpool.Pool
	client *amends.Client
	mux    *http.ServeMux
}

func main() {
	var s service
	kong.Parse(&s.settings, kong.Description("Runs one service of the trip example."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx)
	stop()
	if err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// run sets the service up, waiting for its database if need be, and runs it until ctx ends.
func (s *service) run(ctx context.Context) error {
	config, err := pgxpool.ParseConfig(s.Database)
	if err != nil {
		return err
	}
	config.MaxConns = 16
	if s.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return err
	}
	defer s.pool.Close()
	redis, err := redispub.Open(s.Redis)
	if err != nil {
		return err
	}
	defer redis.Close()

	for ctx.Err() == nil {
		err := s.setUp(ctx, redis)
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

func (s *service) setUp(ctx context.Context, transport message.Transport) (err error) {
	db := amendspgx.OpenDB(s.pool)
	if err := amends.Migrate(ctx, db); err != nil {
		return err
	}
	config := amends.Config{Name: s.Name, Transport: transport, Mode: s.Transport}
	setUp := s.setUpSupplier
	if s.Name != supplier {
		config.Consumers = []outbox.Consumer{{Name: supplier, Mode: s.Transport, ResendAfter: 2 * time.Second}}
		setUp = s.setUpAgency
	}
	if s.client, err = amends.New(db, config); err != nil {
		return err
	}
	s.mux = http.NewServeMux()
	if err := s.client.Declare(ctx); err != nil {
		return err
	}
	return setUp(ctx)
}

func (s *service) serve(ctx context.Context) error {
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.client.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Listen)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.client.Run(ctx) })
	group.Go(func() error { return amendshttp.Serve(ctx, listener, s.mux, slog.Default()) })
	return group.Wait()
}
