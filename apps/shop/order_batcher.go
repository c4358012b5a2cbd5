package shop

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

const (
	// placeTimeout limits an order's wait in the queue, and then its transaction.
	placeTimeout = 7 * time.Second
	// maxLockWaits is how many connections may wait for locked products, so that
	// the pool keeps some for other work.
	maxLockWaits = 4
)

// batchSettings end a transaction that waits long for a lock, and free its locks if
// this process freezes. They also keep each plan on the indexes, however small the
// tables were when it was made.
const batchSettings = `SET LOCAL lock_timeout = '250ms'; SET LOCAL idle_in_transaction_session_timeout = '5s';
	SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off`

var errLocked = errors.New("another transaction holds the product's stock")

// An OrderBatcher runs placeOrders for concurrent callers. Orders that wait at the
// same moment share one transaction, and no order waits for others to arrive.
//
// Every order first enters one shared queue, whose transactions skip locked products.
// An order for a locked product moves to that product's queue, which waits for the
// lock. So a locked product delays no other product. No transaction waits for one
// product while it holds another, so there are no deadlocks.
type OrderBatcher struct {
	client     *amends.Client
	statements tables.Prepared
	log        *slog.Logger

	shared    *queue
	byProduct productQueues
	lockWaits chan struct{}
}

// NewOrderBatcher returns an OrderBatcher on db, which is the client's database.
func NewOrderBatcher(ctx context.Context, db *sql.DB, client *amends.Client, log *slog.Logger) (*OrderBatcher, error) {
	statements, err := tables.Prepare(ctx, db)
	if err != nil {
		return nil, err
	}
	return &OrderBatcher{
		client:     client,
		statements: statements,
		log:        log,
		shared:     newQueue(),
		byProduct:  productQueues{queues: map[string]*queue{}, users: map[string]int{}},
		lockWaits:  make(chan struct{}, maxLockWaits),
	}, nil
}

// Place places a valid order under a new correlation id, and returns the order's id.
// A refusal is an error. The order is revoked if it is not sold by the deadline,
// which may be zero.
func (b *OrderBatcher) Place(ctx context.Context, order Order, deadline time.Time) (uuid.UUID, error) {
	a, err := b.submit(message.WithCorrelationID(ctx, uuid.NewString()), &request{order: order, deadline: deadline})
	if err == nil && a.outcome != placed {
		err = errors.New(a.refusal(order))
	}
	return a.id, err
}

// submit queues a request and waits for its answer. A refusal is an answer, not an
// error. After an error nothing was written, unless it is [amends.ErrInDoubt].
func (b *OrderBatcher) submit(ctx context.Context, r *request) (answer, error) {
	// A caller that leaves must not cancel a transaction that other orders share.
	ctx = context.WithoutCancel(ctx)
	r.origin = outbox.Origin(ctx)
	r.expiry = time.Now().Add(placeTimeout)

	b.shared.submit(r, func(take func() []*request) { b.runBatch(ctx, take, false) })
	for amends.IsContention(r.err) || errors.Is(r.err, errLocked) {
		if time.Now().After(r.expiry) {
			return answer{}, errors.Join(errLocked, context.DeadlineExceeded)
		}
		b.byProduct.submit(r, func(take func() []*request) {
			b.lockWaits <- struct{}{}
			defer func() { <-b.lockWaits }()
			b.runBatch(ctx, take, true)
		})
	}
	if r.err == nil && r.answer.outcome == placed && b.log.Enabled(ctx, slog.LevelInfo) {
		b.log.InfoContext(ctx, "placed", append(r.order.logArgs(ctx, r.answer.id), "repeated", r.answer.repeated)...)
	}
	return r.answer, r.err
}

// runBatch gives each request its answer or its error. After an error that one order
// may have caused, it halves the batch until that order is alone.
func (b *OrderBatcher) runBatch(ctx context.Context, take func() []*request, waitForLock bool) {
	limited, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	take = sync.OnceValue(take)
	err := b.client.InTxWith(limited, batchSettings, func(tx *sqlx.Tx) error {
		return placeOrders(limited, b.statements.In(tx.Tx), b.client.Outbox, take(), waitForLock)
	})
	batch := take()
	switch {
	case err == nil:
	case len(batch) <= 1 || errors.Is(err, amends.ErrInDoubt) || amends.IsOutage(err) || limited.Err() != nil:
		for _, r := range batch {
			r.answer, r.err = answer{}, errors.Join(err, limited.Err())
		}
	default:
		b.runBatch(ctx, func() []*request { return batch[:len(batch)/2] }, waitForLock)
		b.runBatch(ctx, func() []*request { return batch[len(batch)/2:] }, waitForLock)
	}
}

func productsOf(requests []*request) []string {
	products := make([]string, len(requests))
	for i, r := range requests {
		products[i] = r.order.Product
	}
	return products
}

// postponeLocked gives errLocked to the requests whose product another transaction
// holds, so that submit queues them again. It returns the other requests.
func postponeLocked(requests []*request, stock map[string]int64) (others []*request) {
	for _, r := range requests {
		r.err = errLocked
		if stock[r.order.Product] != tables.Locked {
			r.err = nil
			others = append(others, r)
		}
	}
	return others
}
