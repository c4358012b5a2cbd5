package adminsql

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// changeLimit bounds the rows that one transaction changes.
	changeLimit = 500
	// Rows that someone else holds are tried this often, this far apart.
	busyTries = 20
	busyGap   = 100 * time.Millisecond
	// changeLockWait gives way before a deadlock could end a caller's transaction.
	changeLockWait = 500 * time.Millisecond
)

// A Tally counts what a Change did, or would do.
type Tally struct {
	Changed int
	Refused map[Refusal]int
}

func (t *Tally) refuse(why Refusal, n int) {
	if n > 0 {
		t.Refused[why] += n
	}
}

// A Plan is a Change with the messages that it is for. Its Tally is what Apply
// would do if nothing moved meanwhile. It holds no rows, so it can be for millions.
type Plan struct {
	Tally
	// Sample is the first few messages that would change.
	Sample []outboxsql.Ref

	change Change
	filter Filter
	named  []outboxsql.Ref
	// The plan covers no row that was written after it was made.
	made    time.Time
	lastRow int64
}

const sampleSize = 10

// PlanChange works out a change to the messages that the filter picks: among the named
// ones, or with none named in the whole outbox. It changes nothing.
func PlanChange(ctx context.Context, db *pg.DB, c Change, f Filter, named []outboxsql.Ref) (*Plan, error) {
	made, err := pg.Get(ctx, db, func(tx *pg.Tx) (time.Time, error) { return tx.Now(ctx) })
	if err != nil {
		return nil, err
	}
	p := &Plan{Tally: Tally{Refused: map[Refusal]int{}}, change: c, filter: f, named: named, made: made}
	return p, p.walk(ctx, db, func(rows []target) error {
		for _, row := range rows {
			p.lastRow = max(p.lastRow, row.row)
			if why := c.refusal(&row); why != "" {
				p.refuse(why, 1)
			} else if p.Changed++; len(p.Sample) < sampleSize {
				p.Sample = append(p.Sample, row.Ref)
			}
		}
		return nil
	})
}

// walk visits the plan's rows, unlocked, a page at a time.
func (p *Plan) walk(ctx context.Context, db *pg.DB, visit func([]target) error) error {
	for _, ref := range p.named {
		rows, err := pg.Get(ctx, db, func(tx *pg.Tx) ([]target, error) { return p.read(ctx, tx, ref.Consumer, []uuid.UUID{ref.ID}, "") })
		if err == nil {
			err = visit(rows)
		}
		if err != nil {
			return err
		}
	}
	for after := (outboxsql.Ref{}); len(p.named) == 0; {
		rows, err := pg.Get(ctx, db, func(tx *pg.Tx) ([]target, error) {
			return pg.Collect(ctx, tx, (*target).fields, selectTargets+` AND (message_id, consumer) > ($5, $6)
				ORDER BY message_id, consumer LIMIT $7`, p.filter.args(after.ID, after.Consumer, changeLimit)...)
		})
		if err == nil {
			err = visit(rows)
		}
		if err != nil || len(rows) < changeLimit {
			return err
		}
		after = rows[len(rows)-1].Ref
	}
	return nil
}

func (p *Plan) read(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID, locking string) ([]target, error) {
	return pg.Collect(ctx, tx, (*target).fields, selectTargets+` AND consumer = $5 AND message_id = ANY ($6) `+locking,
		p.filter.args(consumer, pg.IDArray(ids))...)
}

// Apply carries a plan out, in short transactions. After an error, the Tally
// counts what is known to have committed.
func Apply(ctx context.Context, db *pg.DB, p *Plan) (Tally, error) {
	done := Tally{Refused: map[Refusal]int{}}
	err := p.walk(ctx, db, func(rows []target) error {
		byConsumer := map[string][]uuid.UUID{}
		for _, row := range rows {
			switch why := p.refusal(&row); {
			case row.row > p.lastRow:
			case why != "":
				done.refuse(why, 1)
			default:
				byConsumer[row.Consumer] = append(byConsumer[row.Consumer], row.ID)
			}
		}
		for consumer, ids := range byConsumer {
			if err := p.insist(ctx, db, consumer, ids, &done); err != nil {
				return err
			}
		}
		return nil
	})
	return done, err
}

func (p *Plan) refusal(t *target) Refusal {
	why := p.change.refusal(t)
	// What cannot be undone is done only to what the operator could have seen.
	// A verdict whose handler keeps failing changes each time, and is no news.
	final := p.change.Verb == ResolveVerb || p.change.Verb == DismissVerb && t.failures == 0
	if why == "" && final && t.updated.After(p.made) {
		return refusedMoved
	}
	return why
}

// insist changes rows, and comes back for those that are locked: a relay holds
// one for a moment, but a caller's transaction may for long.
func (p *Plan) insist(ctx context.Context, db *pg.DB, consumer string, ids []uuid.UUID, done *Tally) error {
	for try := 1; ; try++ {
		var changed, busy []target
		err := db.InTx(ctx, func(tx *pg.Tx) (err error) {
			changed, busy, err = p.attempt(ctx, tx, consumer, ids)
			return err
		})
		switch {
		case err == nil:
			done.Changed += len(changed)
			done.refuse(refusedMoved, len(ids)-len(changed)-len(busy))
			ids = targetIDs(busy)
		case !pg.Contended(err):
			return err
		}
		if len(ids) == 0 || try == busyTries || !loop.Sleep(ctx, busyGap) {
			done.refuse(RefusedBusy, len(ids))
			return ctx.Err()
		}
	}
}

// attempt judges each row again under its lock, since a verdict may have come.
func (p *Plan) attempt(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) (changed, busy []target, err error) {
	tx.LimitLockWait(changeLockWait)
	locked, err := p.read(ctx, tx, consumer, ids, `FOR UPDATE SKIP LOCKED`)
	if err != nil {
		return nil, nil, err
	}
	if len(locked) < len(ids) {
		held := targetIDs(locked)
		rest := slices.DeleteFunc(slices.Clone(ids), func(id uuid.UUID) bool { return slices.Contains(held, id) })
		if busy, err = p.read(ctx, tx, consumer, rest, ""); err != nil {
			return nil, nil, err
		}
	}
	if changed = slices.DeleteFunc(locked, func(t target) bool { return p.refusal(&t) != "" }); len(changed) > 0 {
		err = p.change.write(ctx, tx, consumer, changed)
	}
	return changed, busy, err
}

func targetIDs(rows []target) []uuid.UUID {
	ids := make([]uuid.UUID, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	return ids
}
