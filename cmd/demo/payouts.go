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
	o, err := openPayoutsDemo(ctx, st)
	if err != nil {
		return err
	}
	for i, play := range []step{o.collect, o.crash, o.afterwards, o.showFile} {
		if err := o.out.pause(ctx); err != nil {
			return err
		}
		o.out.heading(fmt.Sprintf("%d. %s", i+1, []string{
			"Payments and cancellations come in",
			"The cut-off, and a crash at the worst moment",
			"Requests that come after the seal",
			"The file that the bank got",
		}[i]))
		if err := play(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (o *payoutsDemo) collect(ctx context.Context) error {
	return o.play(ctx,
		o.payment("rent-1", "526.80", "Würth & Söhne", http.StatusAccepted),
		o.payment("wage-2", "1999.99", "Łukasz Żak", http.StatusAccepted),
		o.payment("rent-1", "526.80", "Würth & Söhne", http.StatusAccepted),
		o.payment("rent-1", "5268.00", "Würth & Söhne", http.StatusConflict),
		o.payment("fee-3", "1.005", "Ada Byron", http.StatusBadRequest),
		o.payment("fee-3", "75.00", "Ada Byron", http.StatusAccepted),
		cancellation("fee-3"),
		cancellation("gift-4"),
		o.payment("gift-4", "20.00", "Zoë Martin", http.StatusAccepted),
	)
}

func (o *payoutsDemo) crash(ctx context.Context) error {
	// The export's last transaction publishes an event that has no route, so this lock stops it
	// after the file is written and before that is recorded.
	blocker, err := o.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer blocker.Rollback()
	if _, err := blocker.ExecContext(ctx, `LOCK amends.unrouted IN SHARE MODE`); err != nil {
		return err
	}
	o.out.say("An operator cuts the day off early: payouts batches close %s", o.batch)
	if _, err := o.run(ctx, "batches", "close", o.batch); err != nil {
		return err
	}
	if err := waitFor(ctx, "the file", o.upload); err != nil {
		return err
	}
	o.server.Kill()
	o.out.sayIn(red, "payouts is killed before it can record that. The folder has no file")
	if err := errors.Join(blocker.Rollback(), o.showBatch(ctx), o.out.pause(ctx), o.server.Start()); err != nil {
		return err
	}
	o.out.say("payouts is back, and its saga's command is sent again")
	err = waitFor(ctx, "the saga to complete", func() (done bool, err error) {
		err = o.db.QueryRowContext(ctx, `SELECT status = 'completed' FROM amends.sagas WHERE key = $1`, o.batch).Scan(&done)
		return done, err
	})
	return errors.Join(err, o.showBatch(ctx), o.server.WaitReady(ctx))
}

func (o *payoutsDemo) showBatch(ctx context.Context) error {
	shown, err := o.run(ctx, "batches", "show", o.batch)
	o.out.show(strings.Split(shown, "\n"))
	return err
}

func (o *payoutsDemo) afterwards(ctx context.Context) error {
	return o.play(ctx, cancellation("wage-2"), o.payment("tip-5", "12.50", "José Núñez", http.StatusAccepted))
}

func (o *payoutsDemo) showFile(ctx context.Context) error {
	if _, err := o.upload(); err != nil {
		return err
	}
	file := o.uploads[0]
	o.out.verbatim(string(file) + "\n")
	var recorded string
	var payments int
	if err := o.db.QueryRowContext(ctx, `
		SELECT sha256, (SELECT count(*) FROM payout_payment WHERE status = 'exported') FROM payout_batch WHERE id = $1`,
		o.batch).Scan(&recorded, &payments); err != nil {
		return err
	}
	left, err := os.ReadDir(o.dir)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".marker") })
	transfers, sum := strings.Count(string(file), "<CdtTrfTxInf>"), fmt.Sprintf("%x", sha256.Sum256(file))
	if len(o.uploads) != 1 || len(left) > 0 || sum != recorded || transfers != payments {
		return fmt.Errorf("%d files went out and %d are left; the first has %d of %d payments and the SHA-256 %s, with %s on record",
			len(o.uploads), len(left), transfers, payments, sum, recorded)
	}
	o.out.sayIn(green, "✓ One file went out, with the %d payments and the SHA-256 that are on record", payments)
	return nil
}
