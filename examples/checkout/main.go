// Checkout is one business flow written three ways. An order reserves stock, is
// charged for and is confirmed; if any of that fails, the rest is undone.
//
// Start with orchestrated.go, machine.go or choreographed.go. The other files
// are what the three share. Each service is a process with a database of its own.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amends/amends/message"
)

type settings struct {
	Name string `arg:"" name:"service" enum:"order,stock,payment,gateway" help:"order, stock, payment or gateway (a stand-in)."`

	Style        string        `env:"CHECKOUT_STYLE" default:"orchestrated" enum:"orchestrated,machine,choreographed" help:"One of ${enum}; the same for all."`
	StockTimeout time.Duration `env:"CHECKOUT_STOCK_TIMEOUT" default:"1m" help:"How long an order waits for its stock."`
	Gateway      string        `env:"CHECKOUT_GATEWAY" default:"127.0.0.1:8093" help:"Where payment finds the gateway."`

	Listen    string       `env:"AMENDS_LISTEN" required:"" help:"The host:port for HTTP."`
	Database  string       `env:"AMENDS_DATABASE_URL" required:"" help:"This service's own database."`
	Redis     string       `env:"AMENDS_REDIS_URL" required:"" help:"The Redis that all share."`
	Transport message.Mode `env:"AMENDS_TRANSPORT" default:"pubsub" enum:"pubsub,streams" help:"One of ${enum}."`
}

var services = map[string]func(context.Context, *service) error{
	"order": setUpOrder, "stock": setUpStock, "payment": setUpPayment, "gateway": setUpGateway,
}

func main() {
	var s service
	kong.Parse(&s.settings, kong.Description("Runs one service of the checkout example."))
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)).With("service", s.Name))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx, services[s.Name])
	stop()
	if err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}
