package shop

import (
	"context"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/tables"
)

type setStockCommand struct {
	Product string `arg:"" help:"The product's name."`
	Amount  string `arg:"" help:"How much of it can be ordered."`

	amount int64
}

// AfterApply checks the arguments, once kong has found them all.
func (c *setStockCommand) AfterApply() (err error) {
	if err := checkProduct(c.Product); err != nil {
		return err
	}
	c.amount, err = parseAmount(c.Amount, 0)
	return err
}

func (c *setStockCommand) Run(ctx context.Context, env *cli.Env) error {
	s, err := openReserveService(ctx, env)
	if err != nil {
		return err
	}
	// In a transaction, because database/sql may rerun a lone statement, and
	// so undo an order placed between the two runs.
	err = s.client.InTx(ctx, func(tx *sqlx.Tx) error { return tables.SetStock(ctx, tx, c.Product, c.amount) })
	if err != nil {
		return fmt.Errorf("setting the stock: %w", err)
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: %d in stock\n", escape.Line(c.Product), c.amount)
	return err
}
