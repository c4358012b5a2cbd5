package outbox

import (
	"testing"
	"time"

	"github.com/amends/amends/internal/outboxsql"
)

func TestRowsGatherBetweenClaimsOnlyWhileAFlowIsBusy(t *testing.T) {
	for name, test := range map[string]struct {
		// The flow sent frames in one claim, and then claimed rows after a pause.
		frames   int
		pause    time.Duration
		rows     int
		poolBusy bool
		want     time.Duration
	}{
		"a trickle":                        {frames: 50, pause: busyPeriod, rows: 1},
		"a few frames beside a busy pool":  {frames: 5, pause: busyPeriod, rows: 2, poolBusy: true},
		"a trickle beside a busy pool":     {frames: 50, pause: busyPeriod, rows: 2, poolBusy: true, want: loadedGap},
		"a lone caller beside a busy pool": {frames: 50, pause: busyPeriod, rows: 1, poolBusy: true},
		"many frames":                      {frames: 200, pause: busyPeriod, rows: 1, want: busyGap},
		"many frames, long ago":            {frames: 200, pause: time.Second, rows: 2, poolBusy: true},
		"a backlog":                        {frames: 200, pause: busyPeriod, rows: claimRows, poolBusy: true},
	} {
		var f flow
		start := time.Now()
		f.noteSent(outboxsql.Claim{Rows: make([]outboxsql.Outgoing, test.frames)}, start)
		claim := outboxsql.Claim{Rows: make([]outboxsql.Outgoing, test.rows)}
		f.noteSent(claim, start.Add(test.pause))

		if got := f.gapAfter(claim, test.poolBusy); got != test.want {
			t.Errorf("%s: the gap is %s, want %s", name, got, test.want)
		}
	}
}
