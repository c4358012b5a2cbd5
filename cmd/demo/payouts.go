package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
)

type payoutsCommand struct{}

func (payoutsCommand) Run(ctx context.Context, st *stage) error {
	d, err := openPayoutsDemo(ctx, st)
	if err != nil {
		return err
	}
	return d.playScenes(ctx, []scene{
		{"Payments and cancellations come in", d.collect},
		{"The cut-off, and a crash at the worst moment", d.crash},
		{"Requests that come after the seal", d.afterwards},
		{"The file that the bank got", d.showFile},
	})
}

func (d *payoutsDemo) collect(ctx context.Context) error {
	return d.postAll(ctx,
		d.payment("rent-1", "526.80", "Würth & Söhne", http.StatusAccepted),
		d.payment("wage-2", "1999.99", "Łukasz Żak", http.StatusAccepted),
		d.payment("rent-1", "526.80", "Würth & Söhne", http.StatusAccepted),
		d.payment("rent-1", "5268.00", "Würth & Söhne", http.StatusConflict),
		d.payment("fee-3", "1.005", "Ada Byron", http.StatusBadRequest),
		d.payment("fee-3", "75.00", "Ada Byron", http.StatusAccepted),
		cancellation("fee-3"),
		cancellation("gift-4"),
		d.payment("gift-4", "20.00", "Zoë Martin", http.StatusAccepted),
	)
}

func (d *payoutsDemo) crash(ctx context.Context) error {
	// The export's last transaction publishes an event that has no route, so this lock stops it
	// after the file is written and before that is recorded.
	blocker, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer blocker.Rollback()
	if _, err := blocker.ExecContext(ctx, `LOCK amends.unrouted IN SHARE MODE`); err != nil {
		return err
	}
	d.out.say("An operator cuts the day off early: payouts batches close %s", d.batch)
	if _, err := d.run(ctx, "batches", "close", d.batch); err != nil {
		return err
	}
	if err := waitFor(ctx, "the file", d.upload); err != nil {
		return err
	}
	d.server.Kill()
	d.out.sayIn(red, "payouts is killed before it can record that. The folder has no file")
	if err := errors.Join(blocker.Rollback(), d.showBatch(ctx), d.out.pause(ctx), d.server.Start()); err != nil {
		return err
	}
	d.out.say("payouts is back, and its saga's command is sent again")
	err = waitFor(ctx, "the saga to complete", func() (done bool, err error) {
		err = d.db.QueryRowContext(ctx, `SELECT status = 'completed' FROM amends.sagas WHERE key = $1`, d.batch).Scan(&done)
		return done, err
	})
	return errors.Join(err, d.showBatch(ctx), d.server.WaitReady(ctx))
}

func (d *payoutsDemo) showBatch(ctx context.Context) error {
	shown, err := d.run(ctx, "batches", "show", d.batch)
	d.out.show(strings.Split(shown, "\n"))
	return err
}

func (d *payoutsDemo) afterwards(ctx context.Context) error {
	return d.postAll(ctx, cancellation("wage-2"), d.payment("tip-5", "12.50", "José Núñez", http.StatusAccepted))
}

func (d *payoutsDemo) showFile(ctx context.Context) error {
	if _, err := d.upload(); err != nil {
		return err
	}
	file := d.uploads[0]
	d.out.verbatim(string(file) + "\n")
	var recorded string
	var payments int
	if err := d.db.QueryRowContext(ctx, `
		SELECT sha256, (SELECT count(*) FROM payout_payment WHERE status = 'exported') FROM payout_batch WHERE id = $1`,
		d.batch).Scan(&recorded, &payments); err != nil {
		return err
	}
	left, err := os.ReadDir(d.dir)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".marker") })
	transfers := strings.Count(string(file), "<CdtTrfTxInf>")
	sum := fmt.Sprintf("%x", sha256.Sum256(file))
	if len(d.uploads) != 1 || len(left) > 0 || sum != recorded || transfers != payments {
		return fmt.Errorf("%d files went out and %d are left; the first has %d of %d payments and the SHA-256 %s, with %s on record",
			len(d.uploads), len(left), transfers, payments, sum, recorded)
	}
	d.out.sayIn(green, "✓ One file went out, with the %d payments and the SHA-256 that are on record", payments)
	return nil
}
