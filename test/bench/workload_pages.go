package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A trickle lasts 30 seconds, so it includes even the rarest scan of an outbox.
const trickleGap, trickleSize = time.Second / 20, 600

// A condition starts the shop, and brings its databases into some state. It
// records in the plan the orders that it has sent.
type condition func(ctx context.Context, a *amendsShop, p *plan) error

func init() {
	for i, c := range []struct {
		name, about, against string
		prepare              condition
	}{
		{"pages", "20 orders a second, counting the pages that both databases read", "",
			func(_ context.Context, a *amendsShop, _ *plan) error { return a.start() }},
		{"pages-types", "pages, beside 2,000 types that were each used once", "pages", useManyTypes},
		{"pages-snapshot", "pages, under a snapshot that was held while 30,000 orders passed", "pages", passUnderSnapshot},
		{"pages-delayed", "pages, beside a million delayed messages to 20 consumers", "pages", delayMany},
	} {
		define(&shops, workload{
			name: c.name, about: c.about, rank: 90 + i, size: trickleSize, long: true, once: true, contestants: []string{"amends"},
			compared: []metric{pages}, against: c.against, goals: map[string]goal{"amends": {pages: 0.5}},
		}, func(ctx context.Context, t *trial, s shop) error { return trickle(ctx, t, s, c.prepare) })
	}
}

// scaled shrinks or grows a condition with the run's size.
func (t *trial) scaled(n int) int { return max(n*t.size/trickleSize, 1) }

func trickle(ctx context.Context, t *trial, s shop, prepare condition) error {
	a, ok := s.(*amendsShop)
	if !ok {
		return errors.New("only Amends's pages are counted")
	}
	p := plan{products: products}
	if err := p.stock(ctx, t); err != nil {
		return err
	}
	if err := prepare(ctx, a, &p); err != nil {
		return err
	}
	place := func(count int) error {
		first := p.orders
		p.orders += count
		return fromCallers(ctx, count, trickleGap, func(ctx context.Context, n int) error { return a.place(ctx, p.order(first+n)) })
	}
	// New connections read many catalog pages, which would flatter every ratio to the plain case.
	if err := place(int(warmUp / trickleGap)); err != nil {
		return err
	}
	err := t.measure(func() (time.Time, error) {
		before, errBefore := pagesRead(ctx, t)
		err := place(t.size)
		after, errAfter := pagesRead(ctx, t)
		if err := errors.Join(errBefore, err, errAfter); err != nil {
			return time.Time{}, err
		}
		t.result.Figures[pages] = (after - before) / float64(t.size)
		return p.finish(ctx, t, a)
	})
	if err != nil {
		return err
	}
	return p.audit(ctx, t)
}

// pagesRead counts the pages that the contestant's statements have read so far, in
// both databases, whether from the cache or from the disk.
func pagesRead(ctx context.Context, t *trial) (total float64, err error) {
	err = t.reserve.QueryRow(ctx, `
		SELECT coalesce(sum(shared_blks_hit + shared_blks_read), 0)::float8 FROM pg_stat_statements`).Scan(&total)
	return total, err
}

func useManyTypes(ctx context.Context, a *amendsShop, _ *plan) error {
	apply := func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) { return nil, nil }
	var messages []outbox.Envelope
	for n := range a.trial.scaled(2000) {
		t := message.Define[int, message.None]("Type" + strconv.Itoa(n))
		if err := inbox.Handle(a.sell.Inbox, t, apply); err != nil {
			return err
		}
		messages = append(messages, outbox.Envelope{Consumer: shopapp.Consumer, Message: t.New(n)})
	}
	if err := errors.Join(a.start(), a.sendAll(ctx, messages)); err != nil {
		return err
	}
	return await(ctx, a.trial.reserve, "the other types", `SELECT count(*) FROM amends.outbox`)
}

func passUnderSnapshot(ctx context.Context, a *amendsShop, p *plan) error {
	p.orders = a.trial.scaled(30_000)
	if err := errors.Join(a.trial.holdSnapshots(), a.start(), p.loadAll(ctx, a.trial, a.load)); err != nil {
		return err
	}
	_, err := p.finish(ctx, a.trial, a)
	return err
}

// holdSnapshots keeps both databases from removing dead rows until the trial ends.
func (t *trial) holdSnapshots() error {
	for _, db := range []*pgxpool.Pool{t.reserve, t.sell} {
		tx, err := db.BeginTx(t.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
		if err != nil {
			return err
		}
		t.atEnd(func() { _ = tx.Rollback(context.Background()) })
		// The first query takes the snapshot.
		if _, err := tx.Exec(t.ctx, `SELECT FROM amends.identity`); err != nil {
			return err
		}
	}
	return nil
}

// delayMany delays orders to sell and to 19 other consumers until tomorrow.
func delayMany(ctx context.Context, a *amendsShop, p *plan) error {
	const consumers, chunk = 20, 1000
	names := []string{shopapp.Consumer}
	for n := 1; n < consumers; n++ {
		names = append(names, "consumer"+strconv.Itoa(n))
		if err := a.reserve.Outbox.Declare(ctx, outbox.Consumer{Name: names[n]}); err != nil {
			return err
		}
	}
	orders, tomorrow := make([]shopapp.Order, chunk), outbox.NotBefore(time.Now().Add(24*time.Hour))
	for n := 0; p.delayed < a.trial.scaled(1_000_000); n++ {
		if err := a.sendAll(ctx, envelopes(names[n%consumers], orders, tomorrow)); err != nil {
			return err
		}
		p.delayed += chunk
	}
	if _, err := a.trial.reserve.Exec(ctx, `ANALYZE`); err != nil {
		return err
	}
	return a.start()
}
