// Package payouts turns a business day's payments into exactly one bank file.
// Nobody is paid twice, and no accepted payment is forgotten.
//
// A request is parsed (request.go), given a batch (placement.go) and stored
// (intake.go). The batch's saga (batch_saga.go) waits for the cut-off and sends a
// command, whose handler seals the batch and hands its file over (export.go).
// A marker in the folder keeps a restored database from doing so again (marker.go).
package payouts

import (
	"context"
	"log/slog"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	payoutssql "github.com/amends/amends/sql/payouts"
)

// Program returns the payouts binary.
func Program() cli.Program { return programWith(func(milestone) {}) }

// programWith lets a test stop the program at each milestone of an export.
func programWith(onMilestone func(milestone)) cli.Program {
	return cli.Program{
		Name:    "payouts",
		Summary: "Collects a business day's payments, and writes them as one SEPA file at the cut-off.",
		Listen:  "127.0.0.1:8473",
		Migrate: payoutssql.Migrate,
		SQL:     payoutssql.SQL,
		Check:   payoutssql.Check,
		Commands: &struct {
			Serve   serveCommand `cmd:"" help:"Take payments and cancellations, and write files into AMENDS_PAYOUTS_DIR."`
			Account struct {
				Set setAccountCommand `cmd:"" help:"Create an account, or replace all of its settings."`
			} `cmd:"" help:"Manage the accounts that payments are made from."`
			Batches batchesCommand `cmd:"" help:"List, close and release batches."`
			Migrate migrateCommand `cmd:"" help:"Create or update the tables, and write missing markers if AMENDS_PAYOUTS_DIR is set."`
		}{Serve: serveCommand{onMilestone}},
	}
}

// A service holds what the routes, handlers and commands work with.
type service struct {
	client *amends.Client
	saga   *saga.Saga[progress]
	log    *slog.Logger
}

// newService needs a database that is migrated.
func newService(ctx context.Context, env *cli.Env, config amends.Config) (*service, error) {
	config.ManualSagaEvents = true // No other service may send events to a batch's saga.
	client, err := env.Client(config)
	if err != nil {
		return nil, err
	}
	batchSaga, err := saga.Register(ctx, client.Sagas, batchMachine())
	return &service{client: client, saga: batchSaga, log: env.Log}, err
}

// runCommand runs a one-off command's transaction. It does not use Redis.
func runCommand(ctx context.Context, env *cli.Env, work func(*service, message.Tx) error) error {
	if err := env.Connect(ctx); err != nil {
		return err
	}
	svc, err := newService(ctx, env, amends.Config{})
	if err != nil {
		return err
	}
	return svc.inTx(ctx, func(tx message.Tx) error { return work(svc, tx) })
}

// inTx runs work in a READ COMMITTED transaction, which the locks rely on. If this
// process freezes, the server ends the transaction and so frees its locks.
func (svc *service) inTx(ctx context.Context, work func(message.Tx) error) error {
	return svc.client.InTxWith(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s'`, func(tx *sqlx.Tx) error { return work(tx) })
}
