// Booking is a multi-tenant service on pgx with row-level security. It needs no Redis.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
	_ "time/tzdata"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// consumer is the name under which the service sends messages to itself.
const consumer = "booking"

type settings struct {
	databaseURL string
	mailURL     string
	nightly     string
}

type service struct {
	settings
	pool    *pgxpool.Pool
	client  *amends.Client
	tenants []string
}

func main() {
	var s settings
	flag.StringVar(&s.databaseURL, "database", "postgres://booking_app@localhost/booking?pool_max_conns=25", "the database's URL")
	flag.StringVar(&s.mailURL, "mail", "", "the URL of the mail API (required)")
	flag.StringVar(&s.nightly, "nightly", "TZ=Europe/Paris 0 3 * * *", "when past bookings are closed")
	address := flag.String("listen", "127.0.0.1:8480", "the HTTP address")
	flag.Parse()
	if s.mailURL == "" {
		log.Fatal("-mail is required")
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), s, listener); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, settings settings, listener net.Listener) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, settings.databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := amends.New(amendspgx.OpenDB(pool), amends.Config{Name: consumer, Middleware: setTenant})
	if err != nil {
		return err
	}
	rows, _ := pool.Query(ctx, `SELECT name FROM tenants`) // CollectRows returns the error.
	tenants, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	s := &service{settings: settings, pool: pool, client: client, tenants: tenants}
	if err := errors.Join(s.registerHandlers(), s.scheduleNightlyJobs(ctx)); err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /bookings", s.postBooking)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return client.Run(ctx) })
	group.Go(func() error { return amendshttp.Serve(ctx, listener, mux, slog.Default()) })
	return group.Wait()
}

// setTenant gives the message's tenant to the row-level security policy, for one transaction.
func setTenant(ctx context.Context, tx message.Tx, _ message.Work, next func(context.Context) error) error {
	if tx != nil {
		if _, err := tx.ExecContext(ctx, `SELECT set_config('app.tenant', $1, true)`, message.Header(ctx, "tenant")); err != nil {
			return err
		}
	}
	return next(ctx)
}

func (s *service) registerHandlers() error {
	return errors.Join(
		inbox.Handle(s.client.Inbox, bookRoom, s.book),
		outbox.OnRejected(s.client.Outbox, bookRoom, nothingToUndo),

		inbox.HandleCall(s.client.Inbox, sendMail, s.callMailAPI, inbox.RateLimit(5, time.Second)),
		outbox.OnApplied(s.client.Outbox, sendMail, mailSent),
		outbox.OnRejected(s.client.Outbox, sendMail, mailNotSent),

		inbox.Handle(s.client.Inbox, closePast, closePastBookings),
		outbox.OnRejected(s.client.Outbox, closePast, nothingToUndo),
	)
}

// scheduleNightlyJobs stores a schedule for each tenant, because the policy shows a handler only one tenant's rows.
func (s *service) scheduleNightlyJobs(ctx context.Context) error {
	for _, tenant := range s.tenants {
		err := s.client.Schedule(message.WithHeader(ctx, "tenant", tenant), amends.Schedule{
			Name: "close-past-" + tenant, Cron: s.nightly, Consumer: consumer, Message: closePast.New(struct{}{}),
		})
		if err != nil {
			return err
		}
	}
	return nil
}
