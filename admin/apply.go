package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	sampleSize = 10
	// countLimit is how many rows one statement counts.
	countLimit = 10_000
	// changeLimit bounds the rows that one transaction changes.
	changeLimit = 500
	// Rows that someone else holds are tried this often, this far apart.
	busyTries = 20
	busyGap   = 100 * time.Millisecond
	// changeLockWait is below the server's deadlock timeout, so a deadlock never ends a caller's transaction.
	changeLockWait = 500 * time.Millisecond
)

// A tally counts what a Change did, or would do.
type tally struct {
	changed int
	refused map[refusal]int
}

func (t *tally) refuse(why refusal, n int) {
	if n > 0 {
		t.refused[why] += n
	}
}

// count works out what the plan would do if nothing changed meanwhile.
func (p *Plan) count(ctx context.Context) error {
	var counted []int64
	err := p.walk(ctx, countLimit, func(rows []target) error {
		for _, row := range rows {
			if why := p.change.refusal(&row); why != "" {
				p.expected.refuse(why, 1)
				continue
			}
			p.expected.changed++
			counted = append(counted, row.row)
			if len(p.sample) < sampleSize {
				p.sample = append(p.sample, row.Ref)
			}
		}
		return nil
	})
	p.counted = newSelection(counted)
	return err
}

// walk visits the plan's rows, unlocked, a page at a time.
func (p *Plan) walk(ctx context.Context, limit int, visit func([]target) error) error {
	for _, ref := range p.named {
		rows, err := pg.Get(ctx, p.db, func(tx *pg.Tx) ([]target, error) {
			return p.read(ctx, tx, ref.Consumer, []uuid.UUID{ref.ID}, adminsql.ReadTargets)
		})
		if err == nil {
			err = visit(rows)
		}
		if err != nil {
			return err
		}
	}
	for after := (Ref{}); !p.byID; {
		rows, err := pg.Get(ctx, p.db, func(tx *pg.Tx) ([]target, error) {
			return pg.Collect(ctx, tx, (*target).fields, adminsql.ListTargets, p.filter.args(after.ID, after.Consumer, limit)...)
		})
		if err == nil {
			err = visit(rows)
		}
		if err != nil || len(rows) < limit {
			return err
		}
		after = rows[len(rows)-1].Ref
	}
	return nil
}

func (p *Plan) read(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID, statement string) ([]target, error) {
	return pg.Collect(ctx, tx, (*target).fields, statement, p.filter.args(consumer, pg.IDArray(ids))...)
}

// apply carries the plan out, in short transactions. After an error, the tally
// counts what is known to have committed.
func (p *Plan) apply(ctx context.Context) (tally, error) {
	done := tally{refused: maps.Clone(p.expected.refused)}
	missing := p.expected.changed
	p.change.By = p.change.By.batched()
	err := p.walk(ctx, changeLimit, func(rows []target) error {
		byConsumer := map[string][]uuid.UUID{}
		for _, row := range rows {
			if !p.counted.has(row.row) {
				continue
			}
			missing--
			if why := p.refusal(&row); why != "" {
				done.refuse(why, 1)
			} else {
				byConsumer[row.Consumer] = append(byConsumer[row.Consumer], row.ID)
			}
		}
		for consumer, ids := range byConsumer {
			if err := p.changeWithRetries(ctx, consumer, ids, &done); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		done.refuse(refusedMoved, missing)
	}
	return done, err
}

func (p *Plan) refusal(t *target) refusal {
	why := p.change.refusal(t)
	// Resolve and dismiss cannot be undone, so they skip a row that has changed since
	// the operator saw the plan. A failing handler updates its row at each try, which does not count.
	final := p.change.Verb == Resolve || p.change.Verb == Dismiss && t.failures == 0
	if why == "" && final && t.updated.After(p.made) {
		return refusedMoved
	}
	return why
}

// changeWithRetries changes rows, and comes back for those that are locked: a relay holds
// one for a moment, but a caller's transaction may for long.
func (p *Plan) changeWithRetries(ctx context.Context, consumer string, ids []uuid.UUID, done *tally) error {
	for try := 1; ; try++ {
		var changed, busy []target
		err := p.db.InTx(ctx, func(tx *pg.Tx) (err error) {
			changed, busy, err = p.changeUnlocked(ctx, tx, consumer, ids)
			return err
		})
		switch {
		case err == nil:
			done.changed += len(changed)
			done.refuse(refusedMoved, len(ids)-len(changed)-len(busy))
			ids = targetIDs(busy)
		case !pg.Contended(err):
			return err
		}
		if len(ids) == 0 || try == busyTries || !loop.Sleep(ctx, busyGap) {
			done.refuse(refusedBusy, len(ids))
			return ctx.Err()
		}
	}
}

// changeUnlocked checks each row again under its lock, since a verdict may have come.
func (p *Plan) changeUnlocked(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) (changed, busy []target, err error) {
	tx.LimitLockWait(changeLockWait)
	locked, err := p.read(ctx, tx, consumer, ids, adminsql.LockTargets)
	if err != nil {
		return nil, nil, err
	}
	if len(locked) < len(ids) {
		held := targetIDs(locked)
		rest := slices.DeleteFunc(slices.Clone(ids), func(id uuid.UUID) bool { return slices.Contains(held, id) })
		if busy, err = p.read(ctx, tx, consumer, rest, adminsql.ReadTargets); err != nil {
			return nil, nil, err
		}
	}
	changed = slices.DeleteFunc(locked, func(t target) bool { return p.refusal(&t) != "" })
	if len(changed) > 0 {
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
