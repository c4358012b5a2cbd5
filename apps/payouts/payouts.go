// Package payouts turns a business day's payments into exactly one bank file.
// Nobody is paid twice, and no accepted payment is forgotten.
//
// A request is parsed (request.go), given a batch (place.go) and stored
// (intake.go). The batch's saga (machine.go) waits for the cut-off and sends a
// command, whose handler seals the batch and hands its file over (export.go).
// A marker in the folder keeps a restored database from doing so again (marker.go).
package payouts

import (
	"context"
	"log/slog"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	payoutssql "github.com/amends/amends/sql/payouts"
)

// Program returns the payouts binary.
func Program() cli.Program { return programWith(func(milestone) {}) }

// programWith lets a test stop the program at each milestone of an export.
func programWith(passed func(milestone)) cli.Program {
	return cli.Program{
		Name:    "payouts",
		Summary: "Collects a business day's payments, and writes them as one SEPA file at the cut-off.",
		Listen:  "127.0.0.1:8473",
		Migrate: payoutssql.Migrate,
		Check:   payoutssql.Check,
		Commands: &struct {
			Serve   serveCommand `cmd:"" help:"Take payments and cancellations, and write files into AMENDS_PAYOUTS_DIR."`
			Account struct {
				Set setAccountCommand `cmd:"" help:"Create an account, or replace all of its settings."`
			} `cmd:"" help:"Manage the accounts that payments are made from."`
			Batches batchesCommand `cmd:"" help:"Inspect batches, and send them on their way."`
			Migrate migrateCommand `cmd:"" help:"Create or update the tables, and write missing markers if AMENDS_PAYOUTS_DIR is set."`
		}{Serve: serveCommand{passed}},
	}
}

// An office is what every command works with.
type office struct {
	db     *pg.DB
	log    *slog.Logger
	out    *outbox.Outbox
	engine *saga.Engine
	saga   *saga.Saga[progress]
}

// newOffice works on a database that is migrated.
func newOffice(ctx context.Context, env *cli.Env, t message.Transport) (o *office, err error) {
	o = &office{db: pg.New(env.DB, pg.Options{}), log: env.Log, out: env.Outbox(t)}
	o.engine = env.Sagas(saga.Config{Outbox: o.out})
	o.saga, err = saga.Register(ctx, o.engine, batchMachine())
	return o, err
}

// operate runs a one-off command's transaction. It has no use for Redis.
func operate(ctx context.Context, env *cli.Env, work func(*office, message.Tx) error) error {
	if err := env.Connect(ctx); err != nil {
		return err
	}
	o, err := newOffice(ctx, env, nil)
	if err != nil {
		return err
	}
	return o.inTx(ctx, func(tx message.Tx) error { return work(o, tx) })
}

// inTx runs work in a transaction like the engine's own: READ COMMITTED, which
// the locks rely on, and ended by the server if this process freezes with them.
func (o *office) inTx(ctx context.Context, work func(message.Tx) error) error {
	return o.db.InTx(ctx, func(tx *pg.Tx) error {
		lent, err := tx.Lend(ctx)
		if err != nil {
			return err
		}
		return work(lent)
	})
}
