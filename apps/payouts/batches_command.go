package payouts

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/message"
)

type batchesCommand struct {
	List    listCommand    `cmd:"" help:"List the unfinished batches, then the latest of the others."`
	Show    oneBatch       `cmd:"" help:"Show a batch and its file."`
	Close   closeCommand   `cmd:"" help:"Cut a batch off now."`
	Release releaseCommand `cmd:"" help:"Let a batch go that is held."`
	Confirm confirmCommand `cmd:"" help:"Record that the bank has the earlier file of a held batch, and write no other."`
}

type listCommand struct {
	Limit uint32 `default:"50" help:"How many finished batches to list."`
	JSON  bool   `help:"Print JSON."`
}

func (c listCommand) Run(ctx context.Context, env *cli.Env) error {
	batches := []batch{}
	err := runCommand(ctx, env, func(_ *service, tx message.Tx) error {
		err := sqlx.SelectContext(ctx, tx, &batches, `
			SELECT id, status, bank, merchant, business_date, cutoff, due_time,
			       seal_time, msg_id, execution_date, debtor_name, debtor_iban, debtor_bic,
			       payments IS NOT NULL AS counted, coalesce(payments, 0) AS payments, total_cents, draft, sha256, released, problem,
			       earlier_file, forced, CASE WHEN msg_id = '' THEN '' ELSE id || '.' || msg_id || '.xml' END AS file
			FROM ((SELECT * FROM payout_batch WHERE status NOT IN ('exported', 'empty') ORDER BY business_date, id) UNION ALL
			      (SELECT * FROM payout_batch WHERE status IN ('exported', 'empty') ORDER BY seal_time DESC LIMIT $1)) listed`, c.Limit)
		for i := 0; err == nil && i < len(batches); i++ {
			err = batches[i].prepareForPrinting(ctx, tx)
		}
		return err
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(escape.JSON(env.Stdout)).Encode(map[string][]batch{"batches": batches})
	}
	rows := []string{"BATCH\tSTATUS\tCUT-OFF\tPAYMENTS\tEUR\tPROBLEM"}
	for _, b := range batches {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%s\t%s", b.ID, b.Status, b.Cutoff.Format(time.RFC3339), b.Payments, b.Total, escape.Line(b.Problem)))
	}
	return printTable(env.Stdout, rows)
}

// prepareForPrinting converts the times to UTC, and adds the totals so far.
func (b *batch) prepareForPrinting(ctx context.Context, tx message.Tx) (err error) {
	b.Cutoff, b.DueTime = b.Cutoff.UTC(), b.DueTime.UTC()
	if b.SealTime != nil {
		*b.SealTime = b.SealTime.UTC()
	}
	if !b.Counted {
		b.Payments, b.Total, err = countPayments(ctx, tx, b.ID)
	}
	return err
}

// oneBatch shows a batch, and is part of each command that changes one.
type oneBatch struct {
	Batch string `arg:"" help:"The batch's id."`
	JSON  bool   `help:"Print JSON."`
}

func (c oneBatch) id() string { return strings.TrimSpace(c.Batch) }

func (c oneBatch) Run(ctx context.Context, env *cli.Env) error {
	var b batch
	err := runCommand(ctx, env, func(_ *service, tx message.Tx) (err error) {
		if b, err = loadBatch(ctx, tx, c.id()); err != nil {
			return err
		}
		return b.prepareForPrinting(ctx, tx)
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(escape.JSON(env.Stdout)).Encode(b)
	}
	var rows []string
	for _, row := range [][2]string{
		{"batch", b.ID}, {"status", string(b.Status)}, {"problem", escape.Line(b.Problem)},
		{"cut-off", b.Cutoff.Format(time.RFC3339)}, {"due", b.DueTime.Format(time.RFC3339)},
		{"payments", fmt.Sprint(b.Payments)}, {"EUR", b.Total.String()},
		{"execution date", string(b.ExecutionDate)}, {"MsgId", b.MsgID}, {"file", b.File}, {"SHA-256", b.SHA256},
	} {
		if row[1] != "" {
			rows = append(rows, row[0]+"\t"+row[1])
		}
	}
	return printTable(env.Stdout, rows)
}

// change commits before it shows the batch, as counting would prolong its locks.
func (c oneBatch) change(ctx context.Context, env *cli.Env, work func(*service, message.Tx) error) error {
	if err := runCommand(ctx, env, work); err != nil {
		return err
	}
	return c.Run(ctx, env)
}

type closeCommand struct{ oneBatch }

func (c closeCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, func(svc *service, tx message.Tx) error { return svc.closeBatch(ctx, tx, c.id()) })
}

type releaseCommand struct {
	oneBatch
	releaseOptions
}

func (c releaseCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, func(svc *service, tx message.Tx) error { return svc.releaseBatch(ctx, tx, c.id(), c.releaseOptions) })
}

type confirmCommand struct{ oneBatch }

func (c confirmCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, func(svc *service, tx message.Tx) error { return svc.confirmBatch(ctx, tx, c.id()) })
}

func printTable(w io.Writer, rows []string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(rows, "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}
