package outbox

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
)

// looks counts the claims that an agenda asks for, each of which finds the ids.
func looks(a *agenda, found ...uuid.UUID) (n int) {
	for {
		tasks, idle := a.take()
		for _, t := range tasks {
			n++
			a.report(t, claim{ids: found})
		}
		if len(tasks) == 0 && idle == time.Hour {
			return n
		}
		time.Sleep(min(idle, firstLook))
	}
}

func TestARelayLooksUntilItHasFoundWhatWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, mine, other := newAgenda(), uuid.New(), uuid.New()
		a.expect("Sale", mine)
		if n := looks(a, other); n != 8 {
			t.Errorf("it looked %d times for a row that never came", n)
		}
		a.expect("Sale", other)
		if n := looks(a, other); n != 1 {
			t.Errorf("it looked %d times for a row that was there at once", n)
		}
	})
}
