package shop

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	reservesql "github.com/amends/amends/sql/reserve"
)

// ReserveProgram returns the reserve binary.
func ReserveProgram() cli.Program {
	return cli.Program{
		Name:    "reserve",
		Summary: "Takes orders, deducts their stock, and restocks those that sell rejects.",
		Listen:  "127.0.0.1:8470",
		Migrate: reservesql.Migrate,
		SQL:     reservesql.SQL,
		Check:   reservesql.Check,
		Commands: &struct {
			Serve reserveServeCommand `cmd:"" help:"Take orders over HTTP, relay them and settle them."`
			Order orderCommand        `cmd:"" help:"Place an order, or many."`
			Stock struct {
				Set setStockCommand `cmd:"" help:"Say how much of a product there is."`
			} `cmd:"" help:"Manage the stock."`
			Migrate reserveMigrateCommand `cmd:"" help:"Create or update the tables."`
		}{},
	}
}

type reserveServeCommand struct{}

func (reserveServeCommand) Run(ctx context.Context, env *cli.Env) error {
	return env.ServeAPI(ctx, func(ctx context.Context) (*cli.Service, error) {
		s, err := newReserveService(ctx, env)
		if err != nil {
			return nil, err
		}
		return &cli.Service{Client: s.client, Tasks: []cli.Task{s.purgeKeys}, Routes: s.routes(ctx)}, nil
	})
}

type reserveMigrateCommand struct{ cli.MigrateCommand }

// Run also declares sell, so that SQL can send to it before any reserve has served.
func (c reserveMigrateCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := c.MigrateCommand.Run(ctx, env); err != nil {
		return err
	}
	_, err := newReserveService(ctx, env)
	return err
}

// A reserveService holds what reserve's routes and commands work with.
type reserveService struct {
	db     *sql.DB
	client *amends.Client
	orders *OrderBatcher
	log    *slog.Logger
	// keyRetention is how long an idempotency key gives its first answer. If it is
	// zero, the history retention that is stored in the database applies.
	keyRetention time.Duration
}

// newReserveService declares sell as a consumer, in a database that is migrated.
func newReserveService(ctx context.Context, env *cli.Env) (*reserveService, error) {
	client, err := env.Client(amends.Config{
		Consumers: []outbox.Consumer{{
			Name:         Consumer,
			SendChannel:  SendChannel,
			ReplyChannel: ReplyChannel,
			BareType:     ProductMessage.Name(),
			Mode:         message.Mode(env.Settings.Transport),
			Format:       message.Format(env.Settings.Format),
			ResendAfter:  time.Duration(env.Settings.ResendAfter),
			RetryAfter:   time.Duration(env.Settings.RetryAfter),
			MaxFailures:  int(env.Settings.MaxFailures),
		}},
		// The worker runs both jobs for this database.
		Resend: amends.Off,
		Purge:  amends.Off,
	})
	if err != nil {
		return nil, err
	}
	err = outbox.OnRejected(client.Outbox, ProductMessage, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
		return restock(ctx, tx, env.Log, m)
	})
	if err != nil {
		return nil, err
	}
	orders, err := NewOrderBatcher(ctx, env.DB, client, env.Log)
	if err != nil {
		return nil, err
	}
	retention := time.Duration(env.Settings.HistoryRetention)
	return &reserveService{db: env.DB, client: client, orders: orders, log: env.Log, keyRetention: retention}, client.Declare(ctx)
}

// openReserveService is newReserveService for a one-off command, which does not wait
// for a database that is away.
func openReserveService(ctx context.Context, env *cli.Env) (*reserveService, error) {
	if err := env.Settings.RequireRedis(); err != nil {
		return nil, err
	}
	if err := env.Connect(ctx); err != nil {
		return nil, err
	}
	return newReserveService(ctx, env)
}
