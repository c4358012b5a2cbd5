package pg

import "time"

const (
	// floorMargin allows for a statement that had begun, but had no transaction id yet.
	floorMargin = 250 * time.Millisecond
	// maxFloorAge keeps one long transaction from making every poll read more and
	// more. The rows of a longer one are found by a scan from the start.
	maxFloorAge = 10 * time.Second
)

// A PollFloor is the time from which a poll must read an index of due rows.
//
// While a dump or a report holds a snapshot, dead entries pile up at the start of
// such an index, so polls start at the floor instead. A row becomes visible only
// when its transaction commits. So the floor passes a time only once a poll has
// found that every transaction which was writing at that time has ended.
//
// The zero value is ready for the first poll, which must come before a scan from the start.
type PollFloor struct {
	time    time.Time
	waiting []PollClock
}

// A PollClock is the database's time and transactions at a poll.
type PollClock struct {
	Time time.Time
	// OldestXID is the oldest transaction that may still be writing, and NextXID
	// is the id that the next one to write will get.
	OldestXID, NextXID int64
}

// Time returns the floor for the next poll, or the zero time before the first.
func (f *PollFloor) Time() time.Time { return f.time }

// Advance moves the floor after a poll that read everything from the floor on.
func (f *PollFloor) Advance(clock PollClock) {
	// After a failover, or a step of the clock, the earlier polls prove nothing.
	if n := len(f.waiting); clock.Time.Before(f.time) || n > 0 && clock.NextXID < f.waiting[n-1].NextXID {
		*f = PollFloor{}
	}
	limit := clock.Time.Add(-maxFloorAge)
	f.waiting = append(f.waiting, clock)
	for len(f.waiting) > 0 && (f.waiting[0].NextXID <= clock.OldestXID || f.waiting[0].Time.Before(limit)) {
		f.time, f.waiting = f.waiting[0].Time.Add(-floorMargin), f.waiting[1:]
	}
	if f.time.Before(limit) {
		f.time = limit
	}
}

// Since writes a floor as a parameter. The zero time means from the very start.
func Since(floor time.Time) string {
	if floor.Unix() <= 0 {
		return "-infinity"
	}
	return TimeText(floor)
}

const (
	// scanPageTime is how long the next scan waits for each page that the last one read.
	scanPageTime = 5 * time.Millisecond
	maxScanGap   = 30 * time.Second
)

// A ScanPace spaces out the scans that read an index from its very start, so that they
// read about 200 pages a second however many dead rows they meet.
type ScanPace struct{ next time.Time }

// Due reports whether it is time for a scan.
func (p *ScanPace) Due() bool { return !time.Now().Before(p.next) }

// Done notes a scan that read so many pages. The next comes at least minGap later.
func (p *ScanPace) Done(pages int, minGap time.Duration) {
	p.next = time.Now().Add(min(max(time.Duration(pages)*scanPageTime, minGap), maxScanGap))
}
