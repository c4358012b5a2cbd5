package saga

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// pageTime is about how long a scan spends on a page. It turns a scan's duration into pages.
const pageTime = 10 * time.Microsecond

// A floorFinder finds a time before which no instance is due, so that claims need not read the
// dead index entries that a held snapshot keeps. Only the maintenance goroutine uses it.
type floorFinder struct {
	poll  pg.PollFloor
	scans pg.ScanPace
	floor time.Time
}

// advance returns the new floor. Now and then it reads from the very start, which finds the rows
// of a very long transaction, and rows that were edited by hand.
func (f *floorFinder) advance(ctx context.Context, tx *pg.Tx, versions []sagasql.SagaVersion) (time.Time, error) {
	from, scan, began := f.floor, f.scans.Due(), time.Now()
	if scan {
		from = time.Time{}
	}
	oldest, clock, err := sagasql.OldestDue(ctx, tx, versions, from)
	if err != nil {
		return time.Time{}, err
	}
	if scan {
		f.scans.Done(int(time.Since(began)/pageTime), 0)
	}
	f.poll.Advance(clock)
	f.floor = f.poll.Time()
	if oldest.Before(f.floor) {
		f.floor = oldest
	}
	return f.floor, nil
}
