package attempt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	// maxDeaths is how many processes in a row must die while a piece of work
	// runs alone before the work is blamed.
	maxDeaths = 3

	// A live process holds no lock for a moment before and after its run, while its mark exists.
	// So a mark counts as left by a dead process only once this many checks have all found it.
	markChecks        = 5
	markCheckInterval = 100 * time.Millisecond

	// clearTimeout limits the deletion of a mark, which also follows a shutdown.
	clearTimeout = 2 * time.Second

	allHandlers = math.MaxInt32
)

// A crash ends the whole process, so all of its inboxes, outboxes and saga engines share
// these.
var (
	thisProcess = uuid.NullUUID{UUID: uuid.New(), Valid: true}
	handlers    = semaphore.NewWeighted(allHandlers)
)

var (
	// ErrKillsProcess is how a Guard reports work that keeps killing its process.
	ErrKillsProcess = fmt.Errorf("the handler killed its process %d times in a row while nothing else was running: "+
		"look in the process's output for a stack overflow, an exit or a lack of memory", maxDeaths)
	// ErrGone means that a Guard found the work finished, or taken by someone else.
	ErrGone = errors.New("the work is no longer waiting")
)

// Share waits until no work needs the process to itself, and returns the function
// to call after the handler has run. Call it before the transaction begins, so
// that nothing waits here with a lock. It fails only if ctx ends.
func Share(ctx context.Context) (leave func(), err error) { return enter(ctx, 1) }

func enter(ctx context.Context, weight int64) (leave func(), err error) {
	if err := handlers.Acquire(ctx, weight); err != nil {
		return nil, interrupted(err)
	}
	return func() { handlers.Release(weight) }, nil
}

// A Guard finds the work that kills its process.
//
// A crash looks the same as a kill from outside, so blame needs evidence. The Guard commits a
// row in amends.run_marks before the work runs, and deletes it afterwards. Work whose mark was
// left behind runs alone from then on, and only those deaths count. That costs two more
// transactions, so it is for work that may have run before.
type Guard struct {
	DB  *pg.DB
	Log *slog.Logger
}

// Work is one message, verdict or saga instance.
type Work struct {
	// Name identifies the work in the database and in the log.
	Name string
	// Try is a number that rises when the work is to be tried again after
	// ErrKillsProcess, such as a count of attempts.
	Try int
	// Lock takes the lock that a run of the work holds, and reports whether the
	// work still waits. Its transaction commits, but may not reach the disk.
	Lock func(context.Context, *pg.Tx) (bool, error)
	// Run does the work, in transactions of its own. It must not call Share.
	Run func()
}

// Run calls w.Run and returns nil, or else returns ErrGone, ErrKillsProcess or the
// database's error. It starts nothing once ctx has ended.
func (g Guard) Run(ctx context.Context, w Work) error {
	mark, err := g.run(ctx, w, false)
	if err == nil && !mark.Process.Valid {
		g.Log.WarnContext(ctx, "a process died while it ran this work, so it now runs alone", "work", w.Name, "deaths_alone", mark.Deaths)
		_, err = g.run(ctx, w, true)
	}
	return err
}

// run runs w unless its mark says that it must run alone and alone is false. In
// that case the mark that it returns has no process.
func (g Guard) run(ctx context.Context, w Work, alone bool) (runMark, error) {
	weight := int64(1)
	if alone {
		weight = allHandlers
	}
	leave, err := enter(ctx, weight)
	if err != nil {
		return runMark{}, err
	}
	defer leave()

	mark, err := g.saveNextMark(ctx, w, alone)
	switch {
	case err != nil:
		return mark, err
	case blamed(mark, w):
		g.Log.ErrorContext(ctx, "this work keeps killing its process", "work", w.Name, "deaths_alone", mark.Deaths)
		return mark, ErrKillsProcess
	case mark.Process.Valid:
		w.Run()
		g.clear(ctx, w)
	}
	return mark, nil
}

func blamed(mark runMark, w Work) bool {
	return mark.Deaths >= maxDeaths && w.Try <= mark.ReportedTry
}

func mayRun(mark runMark, w Work, alone bool) bool {
	return !blamed(mark, w) && (alone || !mark.Alone)
}

// saveNextMark commits the work's next mark, which names this process if the work may run.
func (g Guard) saveNextMark(ctx context.Context, w Work, alone bool) (mark runMark, err error) {
	var watch markWatch
	for {
		saved := false
		err = g.DB.InTx(ctx, func(tx *pg.Tx) error {
			if mark, err = lockAndReadMark(ctx, tx, w); err != nil {
				return err
			}
			if mark.Process.Valid && mark.Process != thisProcess {
				if !watch.isStale(mark) {
					return nil
				}
				mark = afterDeath(mark, w)
				if err := deleteOldRunMarks(ctx, tx); err != nil {
					return err
				}
			}
			mark.Process = uuid.NullUUID{}
			if mayRun(mark, w, alone) {
				mark.Process = thisProcess
			}
			saved = true
			return saveRunMark(ctx, tx, mark)
		})
		if err != nil || saved {
			return mark, err
		}
		if !loop.Sleep(ctx, markCheckInterval) {
			return mark, interrupted(ctx.Err())
		}
	}
}

// A markWatch counts the checks during which another process has not renewed its mark.
type markWatch struct {
	renewed time.Time
	checks  int
}

// isStale counts one more check, and reports whether the mark's process is taken for dead.
func (w *markWatch) isStale(mark runMark) bool {
	if !mark.UpdateTime.Equal(w.renewed) {
		w.renewed, w.checks = mark.UpdateTime, 0
	}
	w.checks++
	return w.checks >= markChecks
}

func lockAndReadMark(ctx context.Context, tx *pg.Tx, w Work) (runMark, error) {
	waiting, err := w.Lock(ctx, tx)
	if err != nil {
		return runMark{}, err
	}
	if !waiting {
		return runMark{}, ErrGone
	}
	return readRunMark(ctx, tx, w.Name)
}

// afterDeath returns the mark that follows one which a dead process left behind.
func afterDeath(mark runMark, w Work) runMark {
	if mark.Alone {
		mark.Deaths++
	}
	mark.Alone, mark.ReportedTry = true, w.Try
	return mark
}

// clear deletes the mark, and with it the count of deaths. If that fails, another
// process may count one death that did not happen, and its own run clears that.
func (g Guard) clear(ctx context.Context, w Work) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearTimeout)
	defer cancel()
	err := g.DB.InTx(ctx, func(tx *pg.Tx) error { return deleteRunMark(ctx, tx, w.Name) })
	if err != nil {
		g.Log.DebugContext(ctx, "cannot delete a run's mark", "work", w.Name, "error", err)
	}
}
