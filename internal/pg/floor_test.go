package pg_test

import (
	"testing"
	"time"

	"github.com/amends/amends/internal/pg"
)

func TestThePollFloorWaitsForTransactionsThatWereWriting(t *testing.T) {
	t.Parallel()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var floor pg.PollFloor
	for _, poll := range []struct {
		why                string
		second             int
		oldestXID, nextXID int64
		want               time.Duration
	}{
		{"nothing is writing", 0, 10, 10, -250 * time.Millisecond},
		{"transaction 10 is writing", 1, 10, 11, -250 * time.Millisecond},
		{"it still is, and 12 has begun", 2, 10, 13, -250 * time.Millisecond},
		{"10 has ended, and 12 has not", 3, 12, 13, 750 * time.Millisecond},
		{"12 has been open for too long", 30, 12, 14, 20 * time.Second},
		{"12 has ended", 31, 14, 14, 30750 * time.Millisecond},
		{"another server's clock is behind", 5, 14, 14, 4750 * time.Millisecond},
	} {
		floor.Advance(pg.PollClock{Time: start.Add(time.Duration(poll.second) * time.Second), OldestXID: poll.oldestXID, NextXID: poll.nextXID})
		if got := floor.Time().Sub(start); got != poll.want {
			t.Errorf("%s: the floor is at %s, want %s", poll.why, got, poll.want)
		}
	}
}
