package reserve

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

const (
	// placeTimeout bounds an order's wait in line, and then its transaction.
	placeTimeout = 7 * time.Second
	// maxLockWaits is how many connections may wait for locked products, so that
	// the pool keeps some for the others.
	maxLockWaits = 4
)

// An OrderBatcher places orders. Those that wait at the same moment commit together, and
// none waits for company.
//
// Every order first joins one shared line, whose transactions skip a product
// that is locked. Its orders move to a line of their own, which waits for that
// product alone. So a locked product holds up no other, and since no transaction
// waits for a product while it holds one, none can be part of a deadlock.
type OrderBatcher struct {
	db   *sql.DB
	pool *pg.Pool
	out  *outbox.Outbox
	log  *slog.Logger
	// statements keeps the stock's queries prepared.
	statements *pg.DB
	// keyRetention, if not zero, is stored as the history retention, which says
	// how long an idempotency key gives its first answer.
	keyRetention time.Duration

	shared    *line
	byProduct productLines
	lockWaits chan struct{}
}

// NewOrderBatcher returns a Desk on a migrated database, in which sell is declared.
func NewOrderBatcher(db *sql.DB, out *outbox.Outbox, log *slog.Logger, keyRetention time.Duration) *OrderBatcher {
	return &OrderBatcher{
		db: db, pool: pg.NewPool(db), out: out, log: log, keyRetention: keyRetention,
		statements: pg.New(db, pg.Options{}),
		shared:     newLine(),
		byProduct:  productLines{lines: map[string]*line{}, users: map[string]int{}},
		lockWaits:  make(chan struct{}, maxLockWaits),
	}
}

// Order places a valid order, under a new correlation id, and returns its id. It
// is revoked if it is unsold at the deadline, which may be zero. A refusal is an
// error.
func (d *OrderBatcher) Order(ctx context.Context, order sale.Order, deadline time.Time) (uuid.UUID, error) {
	a, err := d.place(message.WithCorrelationID(ctx, uuid.NewString()), request{order: order, deadline: deadline})
	if err == nil && a.outcome != placed {
		err = errors.New(a.refusal(order))
	}
	return a.id, err
}

// place is the one path of every order. A refusal is an answer, not an error.
// After an error nothing was written, unless it is errInDoubt.
func (d *OrderBatcher) place(ctx context.Context, r request) (answer, error) {
	// A caller that leaves does not cut short a commit that others may share.
	ctx = context.WithoutCancel(ctx)
	t := &ticket{request: r, origin: outbox.Origin(ctx), expiry: time.Now().Add(placeTimeout)}

	d.shared.join(t, func(take func() []*ticket) { d.serve(ctx, take, false) })
	for pg.Contended(t.err) || errors.Is(t.err, errLocked) {
		if time.Now().After(t.expiry) {
			return answer{}, errors.Join(errLocked, context.DeadlineExceeded)
		}
		d.byProduct.join(t, func(take func() []*ticket) {
			d.lockWaits <- struct{}{}
			defer func() { <-d.lockWaits }()
			d.serve(ctx, take, true)
		})
	}
	if t.err == nil && t.answer.outcome == placed && d.log.Enabled(ctx, slog.LevelInfo) {
		d.log.InfoContext(ctx, "placed", append(r.order.LogArgs(ctx, t.answer.id), "repeated", t.answer.repeated)...)
	}
	return t.answer, t.err
}

// serve gives each ticket its answer or its error. An error that one order may
// have caused is narrowed down to it.
func (d *OrderBatcher) serve(ctx context.Context, take func() []*ticket, wait bool) {
	limited, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	tx, err := d.begin(limited)
	batch := take()
	if err == nil {
		err = d.commit(limited, tx, batch, wait)
		d.pool.Observe(err)
	}
	switch {
	case err == nil:
	case len(batch) == 1 || errors.Is(err, errInDoubt) || pg.Transient(err) || limited.Err() != nil:
		for _, t := range batch {
			t.answer, t.err = answer{}, errors.Join(err, limited.Err())
		}
	default:
		d.serve(ctx, func() []*ticket { return batch[:len(batch)/2] }, wait)
		d.serve(ctx, func() []*ticket { return batch[len(batch)/2:] }, wait)
	}
}
