package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/amends/amends/admin/internal/adminsql"
)

// A repair publishes frames straight from the sender's records, under their own ids
// and times. Nothing goes back into the outbox, so no verdict's handler can run
// again, and one that is interrupted leaves nothing to clear up.

// A Repair says how to send lost messages again.
type Repair struct {
	By Signature
	// Silence is how long to wait for a consumer that does not answer.
	Silence time.Duration

	// maxPerPass overrides defaultMaxPerPass.
	maxPerPass int
}

// defaultMaxPerPass is how many lost messages one pass repairs.
const defaultMaxPerPass = 50_000

// A repairBatch keeps the earliest of the lost messages that it is shown. They are met
// in the order of their ids, but a key's order is that of their rows.
type repairBatch struct {
	limit int
	// after is the last row that an earlier pass dealt with.
	after int64
	rows  []adminsql.SentVerdict
	more  bool
}

func (b *repairBatch) add(_ *consumerAuditor, h adminsql.SentVerdict) error {
	if h.Row > b.after {
		b.rows = append(b.rows, h)
		if len(b.rows) == 2*b.limit {
			b.trim()
		}
	}
	return nil
}

func (b *repairBatch) trim() {
	slices.SortFunc(b.rows, func(x, y adminsql.SentVerdict) int { return cmp.Compare(x.Row, y.Row) })
	if len(b.rows) > b.limit {
		b.rows, b.more = b.rows[:b.limit], true
	}
}

// repair is checkSender with each lost message sent again, in as many passes as it takes.
func (a *auditor) repair(ctx context.Context, r Repair) error {
	r.By = r.By.batched()
	repairers := map[*consumerAuditor]*repairer{}
	for _, l := range a.consumers {
		repairers[l] = newRepairer(a, l, r)
	}
	lost := repairBatch{limit: cmp.Or(r.maxPerPass, defaultMaxPerPass)}
	if err := a.checkSender(ctx, lost.add, a.note); err != nil {
		return err
	}
	for {
		lost.trim()
		for _, l := range a.consumers {
			own := slices.DeleteFunc(slices.Clone(lost.rows), func(h adminsql.SentVerdict) bool { return h.Consumer != l.Name })
			if err := repairers[l].deliver(ctx, own); err != nil {
				return err
			}
		}
		if !lost.more {
			return nil
		}
		lost = repairBatch{limit: lost.limit, after: lost.rows[len(lost.rows)-1].Row}
		if err := a.recheckSender(ctx, &lost); err != nil {
			return err
		}
	}
}

// recheckSender finds more lost messages. The first pass has counted all the rest.
func (a *auditor) recheckSender(ctx context.Context, lost *repairBatch) error {
	for _, l := range a.consumers {
		defer func(first ConsumerAudit) { l.Agreed, l.Unjudged = first.Agreed, first.Unjudged }(l.ConsumerAudit)
	}
	return a.checkSender(ctx, lost.add, func(*consumerAuditor, Discrepancy) error { return nil })
}
